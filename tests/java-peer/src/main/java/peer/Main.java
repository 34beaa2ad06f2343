package peer;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;

/**
 * Calls methods on Redisson's objects as standard input asks, one call a line.
 *
 * <p>A request is {@code <id> <thread> <method> <target> <argument>...}, and is answered by
 * {@code <id> ok <value>} or {@code <id> threw <text>}; {@link Values} has the notation. Calls on one thread run
 * in order. Methods are found by reflection, so one source serves every release of Redisson.
 */
public final class Main {
    private static final int FIRST_ARGUMENT = 4;
    private static final Map<Class<?>, Class<?>> BOXES = Map.of(int.class, Integer.class, long.class, Long.class);

    private Main() {
    }

    public static void main(String[] args) throws IOException {
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
        Values values = new Values(new Peer());
        Map<String, ExecutorService> threads = new HashMap<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] request = line.split(" ");
            threads.computeIfAbsent(request[1], name -> Executors.newSingleThreadExecutor())
                .execute(() -> System.out.println(request[0] + " " + answer(request, values)));
        }
        Runtime.getRuntime().halt(0);
    }

    private static String answer(String[] request, Values values) {
        try {
            Object target = values.read(request[FIRST_ARGUMENT - 1]);
            Object[] arguments = Arrays.stream(request).skip(FIRST_ARGUMENT).map(values::read).toArray();
            return "ok " + values.write(find(target, request[2], arguments).invoke(target, arguments));
        } catch (InvocationTargetException thrown) {
            return "threw " + values.write(thrown.getCause().toString());
        } catch (ReflectiveOperationException | RuntimeException failure) {
            return "threw " + values.write(failure.toString());
        }
    }

    private static Method find(Object target, String name, Object[] arguments) throws NoSuchMethodException {
        for (Method method : target.getClass().getMethods()) {
            if (method.getName().equals(name) && accepts(method.getParameterTypes(), arguments)) {
                return method;
            }
        }
        throw new NoSuchMethodException(target.getClass().getName() + "." + name + Arrays.toString(arguments));
    }

    private static boolean accepts(Class<?>[] types, Object[] arguments) {
        return types.length == arguments.length && IntStream.range(0, types.length)
            .allMatch(index -> BOXES.getOrDefault(types[index], types[index]).isInstance(arguments[index]));
    }
}
