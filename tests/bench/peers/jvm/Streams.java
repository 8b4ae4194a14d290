import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The workloads on Kafka Streams, through its Processor API, which has the least overhead. */
public final class Streams {
  private static final String COUNTS = "counts";

  private Streams() {}

  public static void main(String[] arguments) {
    Settings settings = new Settings(arguments);
    String job = settings.text("job");
    var bytes = Serdes.ByteArray();
    Topology topology =
        new Topology()
            .addSource("in", bytes.deserializer(), bytes.deserializer(), settings.text("input"))
            .addProcessor("work", work(job, settings), "in")
            .addSink(
                "out", settings.text("output"), bytes.serializer(), bytes.serializer(), "work");
    if (job.equals("count")) {
      var store =
          settings.text("store").equals("memory")
              ? Stores.inMemoryKeyValueStore(COUNTS)
              : Stores.persistentKeyValueStore(COUNTS);
      var builder = Stores.keyValueStoreBuilder(store, Serdes.Bytes(), Serdes.Long());
      boolean cached = Boolean.parseBoolean(settings.text("cache"));
      topology.addStateStore(cached ? builder.withCachingEnabled() : builder, "work");
    }
    var config = settings.under("streams.");
    for (String client : List.of("consumer.", "producer.")) {
      settings.under(client).forEach((name, value) -> config.put(client + name, value));
    }
    new KafkaStreams(topology, new StreamsConfig(config)).start();
  }

  private static ProcessorSupplier<byte[], byte[], byte[], byte[]> work(
      String job, Settings settings) {
    return switch (job) {
      case "forward" -> Forward::new;
      case "json" -> Mask::new;
      case "avro" -> () -> new MaskAvro(new AvroOrders(settings.text("schema")));
      case "count" -> Count::new;
      default -> throw new IllegalArgumentException("there is no job " + job);
    };
  }

  private static class Forward implements Processor<byte[], byte[], byte[], byte[]> {
    private ProcessorContext<byte[], byte[]> context;

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
      this.context = context;
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      context.forward(record);
    }
  }

  private static final class Mask extends Forward {
    @Override
    public void process(Record<byte[], byte[]> record) {
      super.process(record.withValue(Orders.mask(record.value())));
    }
  }

  private static final class MaskAvro extends Forward {
    private final AvroOrders orders;

    MaskAvro(AvroOrders orders) {
      this.orders = orders;
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      super.process(record.withValue(orders.mask(record.value())));
    }
  }

  private static final class Count extends Forward {
    private KeyValueStore<Bytes, Long> counts;

    @Override
    public void init(ProcessorContext<byte[], byte[]> context) {
      super.init(context);
      counts = context.getStateStore(COUNTS);
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      Bytes key = Bytes.wrap(record.key());
      Long before = counts.get(key);
      long count = before == null ? 1 : before + 1;
      counts.put(key, count);
      super.process(record.withValue(Long.toString(count).getBytes(StandardCharsets.US_ASCII)));
    }
  }
}
