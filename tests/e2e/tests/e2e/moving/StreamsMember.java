import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.CloseOptions.GroupMembershipOperation;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;

/**
 * Runs Kafka Streams until SIGTERM, and prints each value that it reads.
 *
 * <p>Arguments: BROKERS GROUP TOPIC PROTOCOL FOLDER
 */
public final class StreamsMember {
  private StreamsMember() {}

  public static void main(String[] arguments) {
    var settings = new Properties();
    settings.putAll(
        Map.of(
            "bootstrap.servers", arguments[0],
            "application.id", arguments[1],
            "group.protocol", arguments[3],
            "state.dir", arguments[4],
            "commit.interval.ms", "100"));
    var builder = new StreamsBuilder();
    builder
        .stream(arguments[2], Consumed.with(Serdes.String(), Serdes.String()))
        .foreach((key, value) -> System.out.println(value));
    var streams = new KafkaStreams(builder.build(), settings);
    var leave = CloseOptions.groupMembershipOperation(GroupMembershipOperation.LEAVE_GROUP);
    Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leave)));
    streams.start();
  }
}
