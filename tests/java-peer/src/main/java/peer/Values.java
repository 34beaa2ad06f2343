package peer;

import java.net.URLDecoder;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.redisson.api.RLock;

/**
 * The notation for values: {@code <kind>:<body>}, without spaces.
 *
 * <p>Text is percent-encoded and the items of a list are separated by commas. Any other object stays here and
 * travels as its number; number 0 is the {@link Peer}.
 */
final class Values {
    private final List<Object> objects = new ArrayList<>();

    Values(Peer peer) {
        objects.add(peer);
    }

    synchronized Object read(String word) {
        String[] parts = word.split(":", 2);
        String body = parts[1];
        return switch (parts[0]) {
            case "text" -> URLDecoder.decode(body, StandardCharsets.UTF_8);
            case "int" -> Integer.valueOf(body);
            case "long" -> Long.valueOf(body);
            case "unit" -> TimeUnit.valueOf(body);
            case "duration" -> Duration.ofMillis(Long.parseLong(body));
            case "object" -> objects.get(Integer.parseInt(body));
            case "list" -> items(body).toList();
            case "locks" -> items(body).toArray(RLock[]::new);
            default -> throw new IllegalArgumentException("not a value: " + word);
        };
    }

    synchronized String write(Object value) {
        if (value == null) {
            return "null:";
        }
        if (value instanceof String text) {
            return "text:" + URLEncoder.encode(text, StandardCharsets.UTF_8).replace("+", "%20");
        }
        if (value instanceof Boolean) {
            return "boolean:" + value;
        }
        if (value instanceof Number) {
            return "long:" + value;
        }
        if (value instanceof Collection<?> items) {
            return items.stream().map(this::write).collect(Collectors.joining(",", "list:", ""));
        }
        objects.add(value);
        return "object:" + (objects.size() - 1);
    }

    private Stream<Object> items(String body) {
        return Arrays.stream(body.split(",")).filter(item -> !item.isEmpty()).map(this::read);
    }
}
