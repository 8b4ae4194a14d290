import java.util.HashMap;
import java.util.Map;

/** A driver's arguments, each NAME=VALUE. */
final class Settings {
  private final Map<String, String> values = new HashMap<>();

  Settings(String[] arguments) {
    for (String argument : arguments) {
      String[] parts = argument.split("=", 2);
      values.put(parts[0], parts[1]);
    }
  }

  String text(String name) {
    String value = values.get(name);
    if (value == null) {
      throw new IllegalArgumentException("the setting " + name + " is missing");
    }
    return value;
  }

  int number(String name) {
    return Integer.parseInt(text(name));
  }

  /** The settings whose names have this prefix, without it. */
  Map<String, Object> under(String prefix) {
    Map<String, Object> found = new HashMap<>();
    values.forEach(
        (name, value) -> {
          if (name.startsWith(prefix)) {
            found.put(name.substring(prefix.length()), value);
          }
        });
    return found;
  }
}
