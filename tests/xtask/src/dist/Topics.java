import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * With BROKERS NAME VALUE, creates a pipeline's topics and writes one record. With BROKERS NAME,
 * prints its output and deletes them.
 */
class Topics {
  public static void main(String[] args) throws Exception {
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
    String input = args[1] + ".in", output = args[1] + ".out";
    try (var admin = Admin.create(settings)) {
      if (args.length > 2) {
        var topics = List.of(new NewTopic(input, 1, (short) 1), new NewTopic(output, 1, (short) 1));
        admin.createTopics(topics).all().get();
        var text = new StringSerializer();
        try (var producer = new KafkaProducer<>(settings, text, text)) {
          producer.send(new ProducerRecord<>(input, args[2])).get();
        }
        return;
      }
      var text = new StringDeserializer();
      try (var consumer = new KafkaConsumer<>(settings, text, text)) {
        var partitions = List.of(new TopicPartition(output, 0));
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        consumer.poll(Duration.ofSeconds(30)).forEach(record -> System.out.println(record.value()));
      }
      admin.deleteTopics(List.of(input, output, args[1] + ".dead-letters")).all().get();
    }
  }
}
