import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes to `in`, and prints what comes out of `out` for it. Arguments: BROKERS VALUE */
class RoundTrip {
  public static void main(String[] args) throws Exception {
    Map<String, Object> settings =
        Map.of("bootstrap.servers", args[0], "group.id", "java", "auto.offset.reset", "earliest");
    var text = new StringSerializer();
    try (var producer = new KafkaProducer<>(settings, text, text)) {
      producer.send(new ProducerRecord<>("in", "java", args[1])).get();
    }
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of("out"));
      while (true) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          if (record.key().equals("java")) {
            System.out.println(record.value());
            return;
          }
        }
      }
    }
  }
}
