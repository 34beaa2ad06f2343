package faults;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.redisson.api.RedissonClient;

/**
 * A Java process that contends for the subjects, as the Rust worker does.
 *
 * <p>Arguments: index, seed, topology, ports, the counters' directory, the lease in milliseconds,
 * and each subject's name, with a dash before one that Java leaves alone.
 */
public final class Worker {
  private static final long MILLI = 1_000_000;
  private static final long TURN = 200;
  private static final int BRIEF_THREADS = 2;
  private static final long REPORT_INTERVAL = 100;

  private final List<RedissonClient> clients;
  private final List<String> names;
  private final List<FileChannel> counters = new ArrayList<>();
  private final int lease;
  private final AtomicLong serials = new AtomicLong();
  private volatile boolean resting;

  private Worker(String[] arguments) throws IOException {
    lease = Integer.parseInt(arguments[5]);
    clients = new Clients("worker-" + arguments[0], lease).connect(arguments[2], arguments[3]);
    names = Arrays.asList(arguments).subList(6, arguments.length);
    for (int subject = 0; subject < names.size(); subject++) {
      Path path = Path.of(arguments[4], String.valueOf(subject));
      counters.add(FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE));
    }
  }

  /** Contends until a line arrives on standard input. */
  public static void main(String[] arguments) throws IOException, InterruptedException {
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, failure) -> {
          failure.printStackTrace();
          Runtime.getRuntime().halt(1);
        });
    Worker worker = new Worker(arguments);
    System.out.println("ready");
    List<Thread> threads = worker.start(new SplittableRandom(Long.parseLong(arguments[1])));
    System.in.read();
    worker.resting = true;
    // Redisson can leave a caller waiting for a reply that will never come.
    long limit = System.nanoTime() + worker.lease * 5 * MILLI;
    for (Thread thread : threads) {
      TimeUnit.NANOSECONDS.timedJoin(thread, limit - System.nanoTime());
    }
    System.out.println("idle");
    Runtime.getRuntime().halt(0);
  }

  private List<Thread> start(SplittableRandom dice) {
    List<List<Integer>> rotas = new ArrayList<>();
    List<Integer> brief = new ArrayList<>();
    for (int subject = 0; subject < names.size(); subject++) {
      if (names.get(subject).endsWith(":brief")) {
        brief.add(subject);
      } else if (isOurs(subject)) {
        rotas.add(List.of(subject));
      }
    }
    rotas.addAll(Collections.nCopies(BRIEF_THREADS, brief));
    List<Thread> threads = new ArrayList<>();
    for (List<Integer> rota : rotas) {
      SplittableRandom own = dice.split();
      threads.add(spawn(() -> contend(rota, own)));
    }
    return threads;
  }

  private boolean isOurs(int subject) {
    return !names.get(subject).startsWith("-");
  }

  private void contend(List<Integer> rota, SplittableRandom dice) throws InterruptedException {
    while (!resting) {
      int subject = rota.get((int) (System.nanoTime() / MILLI / TURN % rota.size()));
      if (isOurs(subject)) {
        // A thread is an owner. With a new one, no late request of an old hold can touch this one.
        spawn(() -> takeTurn(subject, dice)).join();
      }
      Thread.sleep(dice.nextLong(32));
    }
  }

  private void takeTurn(int subject, SplittableRandom dice)
      throws IOException, InterruptedException {
    Claim claim = new Claim(clients, names.get(subject), dice);
    boolean isBrief = !names.get(subject).endsWith(":long");
    double leases = claim.isLock() ? dice.nextDouble(0.1, 2.5) : dice.nextDouble(0.1, 0.5);
    long work = (isBrief ? dice.nextLong(16) / 15 : (long) (lease * leases)) * MILLI;
    long asked = System.nanoTime();
    if (!succeeds(() -> claim.acquire(isBrief ? TURN : lease, lease))) {
      return;
    }
    Hold hold = new Hold(subject, claim, asked);
    ByteBuffer value = ByteBuffer.allocate(Long.BYTES);
    counters.get(subject).read(value, claim.instance * Long.BYTES);
    for (long left = work; left > 0; left = hold.granted + work - System.nanoTime()) {
      hold.ended = System.nanoTime();
      hold.report();
      Thread.sleep(Math.min(left / MILLI + 1, REPORT_INTERVAL));
    }
    if (claim.isLock() && !claim.shared && (claim.parts & 1) == 1) {
      hold.replaced = value.getLong(0);
      long next = (hold.replaced >> 32) + 1 << 32 | dice.nextLong(1L << 32);
      counters.get(subject).write(value.clear().putLong(0, next), claim.instance * Long.BYTES);
    }
    hold.ended = System.nanoTime();
    hold.report();
    if (hold.ended > hold.validUntil && succeeds(claim::isInRedis)) {
      hold.validUntil = hold.ended;
      hold.report();
    }
    succeeds(
        () -> {
          claim.release();
          return true;
        });
  }

  /** The record of one grant. */
  private final class Hold {
    private final long serial = serials.getAndIncrement();
    private final long granted = System.nanoTime();
    private final int subject;
    private final Claim claim;
    private final long asked;
    private long validUntil;
    private long ended;
    private long replaced;

    Hold(int subject, Claim claim, long asked) {
      this.subject = subject;
      this.claim = claim;
      this.asked = asked;
      // Redis rounds to milliseconds, and cannot have begun the lease before it was asked for.
      validUntil = asked + (lease - 2) * MILLI;
    }

    void report() {
      long shared = claim.shared ? 1 : 0;
      long valid = Math.min(validUntil, ended);
      LongStream numbers =
          LongStream.of(
              serial, subject, claim.instance, claim.parts, shared, claim.token, asked, granted,
              valid, ended, replaced);
      System.out.println(numbers.mapToObj(Long::toString).collect(Collectors.joining(" ")));
    }
  }

  private interface Request {
    boolean send() throws InterruptedException;
  }

  /** Under faults, Redisson throws unchecked exceptions of many classes. */
  private static boolean succeeds(Request request) throws InterruptedException {
    try {
      return request.send();
    } catch (RuntimeException failure) {
      return false;
    }
  }

  private interface Job {
    void run() throws IOException, InterruptedException;
  }

  private static Thread spawn(Job job) {
    Thread thread =
        new Thread(
            () -> {
              try {
                job.run();
              } catch (IOException failure) {
                throw new UncheckedIOException(failure);
              } catch (InterruptedException failure) {
                throw new IllegalStateException(failure);
              }
            });
    thread.start();
    return thread;
  }
}
