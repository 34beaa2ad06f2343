package flashsale;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import org.redisson.api.RAtomicLong;
import org.sqlite.SQLiteErrorCode;
import org.sqlite.SQLiteException;

/** The order routine of {@code order.rs}, for one click. Closing the connection rolls it back. */
record Order(Connection database, RAtomicLong counter, String shopName, long user) {
    /** How one item comes off the stock. */
    enum Update {
        OVERWRITE, IF_IN_STOCK, IF_SAME_VERSION, IF_SAME_STOCK, SUBTRACT, SUBTRACT_THEN_CHECK
    }

    private record Sale(long startsAt, long endsAt, long stock, long version) { }

    void place(Update update) throws SQLException, Refusal {
        prepare(update);
        commit();
    }

    /** Does everything but the commit. The reads come before the write transaction. */
    void prepare(Update update) throws SQLException, Refusal {
        Sale sale = readSale();
        long now = System.currentTimeMillis();
        if (now < sale.startsAt()) {
            throw new Refusal("not started");
        }
        if (now >= sale.endsAt()) {
            throw new Refusal("ended");
        }
        if (sale.stock() <= 0) {
            throw new Refusal("sold out");
        }
        if (isTrue("SELECT EXISTS (SELECT 1 FROM orders WHERE user_id = ?)", user)) {
            throw new Refusal("already ordered");
        }
        long id = counter.incrementAndGet();

        database.setAutoCommit(false);
        if (!takeItem(update, sale)) {
            database.rollback();
            throw new Refusal("lost a race");
        }
        write("INSERT INTO orders (id, user_id, placed_at, placed_by) VALUES (?, ?, ?, ?)",
                id, user, now, shopName);
    }

    void commit() throws SQLException {
        database.commit();
    }

    private Sale readSale() throws SQLException {
        try (PreparedStatement select = statement("SELECT starts_at, ends_at, stock, version FROM sale");
                ResultSet row = select.executeQuery()) {
            row.next();
            return new Sale(row.getLong(1), row.getLong(2), row.getLong(3), row.getLong(4));
        }
    }

    private boolean takeItem(Update update, Sale read) throws SQLException {
        try {
            return switch (update) {
                case OVERWRITE -> write("UPDATE sale SET stock = ?", read.stock() - 1);
                case IF_IN_STOCK -> write("UPDATE sale SET stock = stock - 1 WHERE stock > 0");
                case IF_SAME_VERSION -> write(
                        "UPDATE sale SET stock = stock - 1, version = version + 1 WHERE version = ?",
                        read.version());
                case IF_SAME_STOCK -> write("UPDATE sale SET stock = stock - 1 WHERE stock = ?", read.stock());
                case SUBTRACT -> write("UPDATE sale SET stock = stock - 1");
                case SUBTRACT_THEN_CHECK ->
                        write("UPDATE sale SET stock = stock - 1") && isTrue("SELECT stock >= 0 FROM sale");
            };
        } catch (SQLiteException error) {
            if (error.getResultCode() == SQLiteErrorCode.SQLITE_CONSTRAINT_CHECK) {
                return false;
            }
            throw error;
        }
    }

    private boolean isTrue(String sql, Object... values) throws SQLException {
        try (PreparedStatement select = statement(sql, values); ResultSet row = select.executeQuery()) {
            return row.next() && row.getBoolean(1);
        }
    }

    /** Returns whether a row was written. */
    private boolean write(String sql, Object... values) throws SQLException {
        try (PreparedStatement write = statement(sql, values)) {
            return write.executeUpdate() == 1;
        }
    }

    private PreparedStatement statement(String sql, Object... values) throws SQLException {
        PreparedStatement statement = database.prepareStatement(sql);
        for (int i = 0; i < values.length; i++) {
            statement.setObject(i + 1, values[i]);
        }
        return statement;
    }
}
