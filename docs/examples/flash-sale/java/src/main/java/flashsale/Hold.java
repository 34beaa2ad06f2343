package flashsale;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.redisson.RedissonMultiLock;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.client.RedisException;

/** One name, locked by this thread on every one of some masters. */
record Hold(List<RLock> members) implements AutoCloseable {
    private static final Duration PATIENCE = Duration.ofSeconds(60);

    static Hold take(List<RedissonClient> masters, String name) throws InterruptedException {
        List<RLock> members = masters.stream().map(master -> master.getLock(name)).toList();
        RLock lock = members.size() == 1 ? members.get(0) : new RedissonMultiLock(members.toArray(RLock[]::new));
        // Short waits: a killed master sends no release message, and Redisson would sleep out the whole lease.
        Instant deadline = Instant.now().plus(PATIENCE);
        while (!lock.tryLock(1, TimeUnit.SECONDS)) {
            if (Instant.now().isAfter(deadline)) {
                throw new IllegalStateException(name + " is still busy after " + PATIENCE.toSeconds() + " s");
            }
        }
        return new Hold(members);
    }

    /** Redisson does not tell a holder of a loss, so this asks. Half of the masters block any rival. */
    void check() {
        int half = (members.size() + 1) / 2;
        if (members.stream().filter(Hold::isConfirmed).limit(half).count() < half) {
            throw new IllegalStateException(members.get(0).getName() + " was lost");
        }
    }

    /** Unlocks member by member, so that one that has lost its key cannot keep the others locked. */
    @Override
    public void close() {
        for (RLock member : members) {
            try {
                member.unlock();
            } catch (IllegalMonitorStateException | RedisException error) {
                // The order stands or falls with its commit, so this must not change the buyer's answer.
                System.err.println("warning: " + member.getName() + ": " + error.getMessage());
            }
        }
    }

    private static boolean isConfirmed(RLock member) {
        try {
            return member.isHeldByCurrentThread();
        } catch (RedisException unreachable) {
            return false;
        }
    }
}
