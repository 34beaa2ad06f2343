package flashsale;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.redisson.Redisson;
import org.redisson.api.RAtomicLong;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.config.ConstantDelay;
import org.sqlite.SQLiteConfig;

/** The Java process of the shop. {@code workers.rs} describes the lines that it reads and writes. */
public final class Worker {
    private final String name;
    private final Path databases;
    private final RAtomicLong counter;
    private final Strategies strategies;

    private Worker(String name, Path databases, RedissonClient counter, List<RedissonClient> masters) {
        this.name = name;
        this.databases = databases;
        this.counter = counter.getAtomicLong("flash-sale:order-id");
        this.strategies = new Strategies(masters);
    }

    /** Takes its name, the folder of databases, the counter's URL and each master's URL. */
    public static void main(String[] args) {
        // Redisson's threads would keep the process alive after an exception or the end of the input.
        try {
            List<RedissonClient> masters = Arrays.stream(args).skip(3).map(Worker::connect).toList();
            new Worker(args[0], Path.of(args[1]), connect(args[2]), masters).serve();
            System.exit(0);
        } catch (IOException | SQLException | RuntimeException error) {
            error.printStackTrace();
            System.exit(1);
        }
    }

    private static RedissonClient connect(String url) {
        Config config = new Config().setNettyThreads(2);
        config.useSingleServer()
                .setAddress(url)
                .setConnectionMinimumIdleSize(2)
                .setRetryDelay(new ConstantDelay(Duration.ofMillis(250)))
                .setRetryAttempts(20);
        return Redisson.create(config);
    }

    private void serve() throws IOException, SQLException {
        ExecutorService buyers = Executors.newCachedThreadPool();
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        String open = null;
        for (String request = requests.readLine(); request != null; request = requests.readLine()) {
            String[] words = request.split(" ", 2);
            switch (words[0]) {
                case "open" -> {
                    open = words[1];
                    // Loads the driver before the sale's clock starts.
                    openDatabase(open).close();
                    System.out.println("ready");
                }
                case "click" -> {
                    String strategy = open;
                    buyers.execute(() -> System.out.println(answerClick(strategy, words[1])));
                }
                default -> throw new IllegalArgumentException("unknown request " + request);
            }
        }
    }

    private String answerClick(String strategy, String user) {
        try (Connection database = openDatabase(strategy)) {
            strategies.buy(strategy, new Order(database, counter, name, Long.parseLong(user)));
            return "ordered";
        } catch (Refusal refusal) {
            return "refused " + refusal.getMessage();
        } catch (SQLException | InterruptedException | RuntimeException error) {
            return "failed " + error;
        }
    }

    private Connection openDatabase(String strategy) throws SQLException {
        SQLiteConfig config = new SQLiteConfig();
        config.setBusyTimeout(60_000);
        return config.createConnection("jdbc:sqlite:" + databases.resolve(strategy + ".db").toUri());
    }
}
