package flashsale;

import flashsale.Order.Update;
import java.sql.SQLException;
import java.util.List;
import org.redisson.api.RedissonClient;

/** The strategies of {@code strategy.rs}, on the same lock names. */
final class Strategies {
    private static final String ITEM = "flash-sale:item";

    private final List<RedissonClient> masters;
    private final Object inProcess = new Object();

    Strategies(List<RedissonClient> masters) {
        this.masters = masters;
    }

    void buy(String strategy, Order order) throws SQLException, Refusal, InterruptedException {
        List<RedissonClient> first = masters.subList(0, 1);
        switch (strategy) {
            case "no-lock" -> order.place(Update.OVERWRITE);
            case "process-mutex" -> {
                synchronized (inProcess) {
                    order.place(Update.OVERWRITE);
                }
            }
            case "unlock-before-commit" -> {
                try (Hold hold = Hold.take(first, ITEM)) {
                    order.prepare(Update.OVERWRITE);
                    hold.check();
                }
                // The mistake: the next holder can read the stock before this order is in it.
                order.commit();
            }
            case "guarded-update" -> order.place(Update.IF_IN_STOCK);
            case "version-column" -> order.place(Update.IF_SAME_VERSION);
            case "compare-stock" -> order.place(Update.IF_SAME_STOCK);
            case "constraint" -> order.place(Update.SUBTRACT);
            case "check-and-roll-back" -> order.place(Update.SUBTRACT_THEN_CHECK);
            case "item-lock" -> commitUnder(Hold.take(first, ITEM), order, Update.OVERWRITE);
            case "user-lock" ->
                    commitUnder(Hold.take(first, "flash-sale:user:" + order.user()), order, Update.IF_IN_STOCK);
            case "multi-lock" -> commitUnder(Hold.take(masters, ITEM), order, Update.OVERWRITE);
            default -> throw new IllegalArgumentException("unknown strategy " + strategy);
        }
    }

    private static void commitUnder(Hold hold, Order order, Update update) throws SQLException, Refusal {
        try (hold) {
            order.prepare(update);
            hold.check();
            order.commit();
        }
    }
}
