package faults;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.redisson.api.RFencedLock;
import org.redisson.api.RFuture;
import org.redisson.api.RLock;
import org.redisson.api.RPermitExpirableSemaphore;
import org.redisson.api.RScript;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;

/** One attempt on a subject of any kind. It is used from one thread. */
final class Claim {
  private static final int PERMITS = 2;
  private static final int CROWD_NAMES = 128;
  private static final int GROUP_VALUES = 3;

  long instance;
  long parts = 1;
  boolean shared;
  long token;

  private final RLock lock;
  private final RPermitExpirableSemaphore semaphore;
  private RLock[] members;
  private String permit;
  private RedissonClient groupClient;
  private String groupName;

  Claim(List<RedissonClient> clients, String name, SplittableRandom dice) {
    String kind = name.substring(0, name.indexOf(':'));
    boolean isPermit = kind.equals("expirable-semaphore");
    semaphore = isPermit ? clients.get(0).getPermitExpirableSemaphore(name) : null;
    lock = isPermit ? null : lock(clients, kind, name, dice);
  }

  @SuppressWarnings("deprecation") // The red lock is what Redisson has for a majority.
  private RLock lock(
      List<RedissonClient> clients, String kind, String name, SplittableRandom dice) {
    RedissonClient client = clients.get(0);
    if (name.endsWith(":crowd")) {
      instance = dice.nextInt(CROWD_NAMES);
      return client.getLock("{" + name + "}:" + instance);
    }
    return switch (kind) {
      case "mutex" -> client.getLock(name);
      case "fair" -> client.getFairLock(name);
      case "fenced" -> client.getFencedLock(name);
      case "spin" -> client.getSpinLock(name);
      case "non-reentrant" -> client.getNonReentrantLock(name);
      case "non-reentrant-fair" -> client.getNonReentrantFairLock(name);
      case "read-write" -> {
        shared = dice.nextInt(3) == 0;
        var both = client.getReadWriteLock(name);
        yield shared ? both.readLock() : both.writeLock();
      }
      case "group" -> {
        groupClient = client;
        groupName = name;
        parts = dice.nextInt(1, 1 << GROUP_VALUES);
        IntStream chosen = IntStream.range(0, GROUP_VALUES).filter(bit -> (parts >> bit & 1) == 1);
        yield client.getMultiLock(name, chosen.<Object>mapToObj(String::valueOf).toList());
      }
      case "all", "fenced-all" -> client.getMultiLock(members(clients, name));
      case "majority", "fenced-majority" -> client.getRedLock(members(clients, name));
      default -> throw new IllegalArgumentException("unknown kind: " + kind);
    };
  }

  private RLock[] members(List<RedissonClient> clients, String name) {
    members = clients.stream().map(client -> client.getLock(name)).toArray(RLock[]::new);
    return members;
  }

  /** Locks have the watchdog. A permit has only its lease, and excludes nobody from the counter. */
  boolean isLock() {
    return lock != null;
  }

  boolean acquire(long wait, long lease) throws InterruptedException {
    if (lock instanceof RFencedLock fenced) {
      Long granted = fenced.tryLockAndGetToken(wait, MILLISECONDS);
      token = granted == null ? 0 : granted;
      return granted != null;
    }
    if (isLock()) {
      return lock.tryLock(wait, MILLISECONDS);
    }
    semaphore.trySetPermits(PERMITS);
    permit = semaphore.tryAcquire(wait, lease, MILLISECONDS);
    return permit != null;
  }

  boolean isInRedis() {
    if (groupClient != null) {
      // The group lock's own isHeldByCurrentThread never looks at its first value.
      String owner = groupClient.getId() + ":" + Thread.currentThread().getId();
      List<Object> values =
          groupClient
              .getScript(StringCodec.INSTANCE)
              .eval(
                  groupName,
                  RScript.Mode.READ_WRITE,
                  "return redis.call('hvals', KEYS[1])",
                  RScript.ReturnType.LIST,
                  List.of(groupName));
      return values.stream().filter(owner::equals).count() == Long.bitCount(parts);
    }
    return isLock() && lock.isHeldByCurrentThread();
  }

  void release() {
    if (members != null) {
      // A multi-lock's own unlock stops at a member that is gone, and renews the rest for ever.
      Stream<RFuture<Void>> releases = Arrays.stream(members).map(RLock::unlockAsync);
      releases.toList().forEach(release -> release.toCompletableFuture().join());
    } else if (isLock()) {
      lock.unlock();
    } else {
      semaphore.tryRelease(permit);
    }
  }
}
