import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelConsumerOptions.ProcessingOrder;
import io.confluent.parallelconsumer.RecordContext;
import io.confluent.parallelconsumer.vertx.VertxParallelEoSStreamProcessor;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.Vertx;
import io.vertx.core.VertxOptions;
import io.vertx.core.http.HttpClient;
import io.vertx.core.http.HttpClientOptions;
import io.vertx.core.http.HttpMethod;
import io.vertx.core.http.PoolOptions;
import io.vertx.core.http.RequestOptions;
import io.vertx.ext.web.client.WebClient;
import java.util.List;
import java.util.function.Supplier;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The workloads on Confluent's Parallel Consumer, in key order, through its Vert.x module. */
public final class Parallel {
  private static final long WAIT_MS = 10;

  private final Settings settings;
  private final String job;
  private final String output;
  private final Producer<String, byte[]> producer;
  private final ParallelConsumerOptions.ParallelConsumerOptionsBuilder<String, byte[]> options;

  private Parallel(Settings settings) {
    this.settings = settings;
    job = settings.text("job");
    output = settings.text("output");
    producer =
        new KafkaProducer<>(
            settings.under("producer."), new StringSerializer(), new ByteArraySerializer());
    var consumer =
        new KafkaConsumer<>(
            settings.under("consumer."), new StringDeserializer(), new ByteArrayDeserializer());
    options =
        ParallelConsumerOptions.<String, byte[]>builder()
            .consumer(consumer)
            .ordering(ProcessingOrder.KEY)
            .maxConcurrency(settings.number("concurrency"))
            .batchSize(settings.number("batch"))
            .messageBufferSize(settings.number("buffer"));
  }

  public static void main(String[] arguments) {
    new Parallel(new Settings(arguments)).start();
  }

  /** No thread waits. A call is done when its futures are: the wait, then the acknowledgement. */
  private void start() {
    Vertx vertx = Vertx.vertx(new VertxOptions().setEventLoopPoolSize(1));
    int calls = settings.number("concurrency") * settings.number("batch");
    HttpClient client =
        vertx.createHttpClient(new HttpClientOptions(), new PoolOptions().setHttp1MaxSize(calls));
    Supplier<Future<?>> pause =
        switch (job) {
          case "forward", "json" -> Future::succeededFuture;
          case "wait" -> () -> Future.future(done -> vertx.setTimer(WAIT_MS, done::complete));
          case "http" -> {
            var request = new RequestOptions().setMethod(HttpMethod.GET);
            request.setAbsoluteURI(settings.text("url"));
            yield () -> get(client, request);
          }
          default -> throw new IllegalArgumentException("there is no job " + job);
        };
    var processor =
        new VertxParallelEoSStreamProcessor<String, byte[]>(
            vertx, WebClient.wrap(client), options.build());
    processor.subscribe(List.of(settings.text("input")));
    processor.batchVertxFuture(
        batch ->
            Future.all(
                batch.stream().map(record -> pause.get().compose(over -> send(record))).toList()));
  }

  private static Future<?> get(HttpClient client, RequestOptions options) {
    return client
        .request(options)
        .compose(
            request ->
                request
                    .send()
                    .compose(
                        response ->
                            response.statusCode() == 200
                                ? response.body()
                                : Future.failedFuture(response.statusMessage())));
  }

  private Future<Void> send(RecordContext<String, byte[]> record) {
    Promise<Void> acknowledged = Promise.promise();
    producer.send(
        outputOf(record),
        (metadata, error) -> {
          if (error == null) {
            acknowledged.complete();
          } else {
            acknowledged.fail(error);
          }
        });
    return acknowledged.future();
  }

  private ProducerRecord<String, byte[]> outputOf(RecordContext<String, byte[]> record) {
    byte[] value = job.equals("json") ? Orders.mask(record.value()) : record.value();
    return new ProducerRecord<>(output, null, record.timestamp(), record.key(), value);
  }
}
