import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes each key with the Java client's default partitioner. Arguments: BROKERS TOPIC KEY... */
class Placements {
  public static void main(String[] args) throws Exception {
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
    var text = new StringSerializer();
    try (var producer = new KafkaProducer<>(settings, text, text)) {
      for (int i = 2; i < args.length; i++) {
        producer.send(new ProducerRecord<>(args[1], args[i], ""));
      }
    }
  }
}
