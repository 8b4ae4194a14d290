import io.confluent.parallelconsumer.PCRetriableException;
import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelConsumerOptions.ProcessingOrder;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import io.confluent.parallelconsumer.offsets.OffsetDecodingError;
import io.confluent.parallelconsumer.offsets.OffsetEncoding;
import io.confluent.parallelconsumer.offsets.OffsetMapCodecManager;
import io.confluent.parallelconsumer.offsets.OffsetSimultaneousEncoder;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Runs Parallel Consumer on one job after another, and prints each value that it finishes. A record
 * whose `do` header says `retry` fails, unless the job says `mended`.
 *
 * <p>Arguments: BROKERS, then GROUP,TOPIC,COUNT,HOW for each job. A job ends once it has committed
 * COUNT records. HOW is `mended`, `failing`, or an encoding to force on a failing job.
 */
public final class ParallelMember {
  private ParallelMember() {}

  public static void main(String[] arguments) throws Exception {
    for (String job : List.of(arguments).subList(1, arguments.length)) {
      String[] parts = job.split(",");
      run(arguments[0], parts[0], parts[1], Integer.parseInt(parts[2]), parts[3]);
    }
    // The library now and then leaves idle threads behind.
    System.exit(0);
  }

  private static void run(String brokers, String group, String topic, int count, String how)
      throws Exception {
    boolean forced = !List.of("mended", "failing").contains(how);
    OffsetMapCodecManager.forcedCodec =
        forced ? Optional.of(OffsetEncoding.valueOf(how)) : Optional.empty();
    OffsetSimultaneousEncoder.compressionForced = forced;
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", brokers,
            "group.id", group,
            "auto.offset.reset", "earliest",
            "enable.auto.commit", "false",
            "fetch.max.wait.ms", "20");
    var text = new StringDeserializer();
    var processor =
        ParallelStreamProcessor.createEosStreamProcessor(
            ParallelConsumerOptions.<String, String>builder()
                .consumer(new KafkaConsumer<>(settings, text, text))
                .ordering(ProcessingOrder.KEY)
                .commitInterval(Duration.ofMillis(50))
                .messageBufferSize(100_000)
                .retryDelayProvider(record -> Duration.ofHours(1))
                .build());
    Set<Long> finished = ConcurrentHashMap.newKeySet();
    processor.subscribe(List.of(topic));
    processor.poll(
        record -> {
          var order = record.getSingleConsumerRecord().headers().lastHeader("do");
          if (order != null && new String(order.value()).equals("retry") && !how.equals("mended")) {
            throw new PCRetriableException("as ordered");
          }
          System.out.println(record.value());
          finished.add(record.offset());
        });
    try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", brokers))) {
      while (finished.size() < count || !isCommitted(admin, group, finished)) {
        Thread.sleep(20);
      }
    }
    processor.closeDontDrainFirst();
  }

  private static boolean isCommitted(Admin admin, String group, Set<Long> finished)
      throws Exception {
    var commits = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
    return !commits.isEmpty() && covers(commits.values().iterator().next(), finished);
  }

  private static boolean covers(OffsetAndMetadata commit, Set<Long> finished)
      throws OffsetDecodingError {
    String text = commit.metadata().startsWith("~") ? "" : commit.metadata();
    var map = OffsetMapCodecManager.deserialiseIncompleteOffsetMapFromBase64(commit.offset(), text);
    long highest = Math.max(map.getHighestSeenOffset().orElse(-1L), commit.offset() - 1);
    return finished.stream().allMatch(n -> n <= highest && !map.getIncompleteOffsets().contains(n));
  }
}
