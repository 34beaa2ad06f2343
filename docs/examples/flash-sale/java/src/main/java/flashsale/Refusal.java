package flashsale;

/** Why a shop that works as it should turns a click away. */
final class Refusal extends Exception {
    private static final long serialVersionUID = 1L;

    Refusal(String reason) {
        super(reason);
    }
}
