import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import com.fasterxml.jackson.module.blackbird.BlackbirdModule;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;

/** The work of the json workload, as the Rust guests do it. */
public final class Orders {
  public record Address(String street, String city, String postcode, String country) {}

  public record Customer(String name, String email, String card, Address address) {}

  public record Item(String sku, String name, int quantity, long cents) {}

  public record Order(
      String id,
      String placed,
      Customer customer,
      String currency,
      List<Item> items,
      String note,
      long total) {}

  private static final ObjectMapper MAPPER =
      new ObjectMapper().registerModule(new BlackbirdModule());
  private static final ObjectReader READER = MAPPER.readerFor(Order.class);
  private static final ObjectWriter WRITER = MAPPER.writerFor(Order.class);

  private Orders() {}

  static byte[] mask(byte[] json) {
    try {
      return WRITER.writeValueAsBytes(mask(READER.<Order>readValue(json)));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static Order mask(Order order) {
    Customer known = order.customer();
    String email = "***" + known.email().substring(known.email().lastIndexOf('@'));
    String card = "**** " + known.card().substring(known.card().lastIndexOf(' ') + 1);
    Customer masked = new Customer(known.name(), email, card, known.address());
    long total = 0;
    for (Item item : order.items()) {
      total += item.quantity() * item.cents();
    }
    return new Order(
        order.id(), order.placed(), masked, order.currency(), order.items(), order.note(), total);
  }
}
