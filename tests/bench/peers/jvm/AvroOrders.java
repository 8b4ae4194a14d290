import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DatumReader;
import org.apache.avro.io.DatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/**
 * The work of the avro workload, with Avro's fast reader. All is used again for the next record,
 * the decoded order included, which Confluent's deserializer does not do.
 */
public final class AvroOrders {
  private static final byte[] FRAME = {0, 0, 0, 0, 1};

  private final DatumReader<GenericRecord> reader;
  private final DatumWriter<GenericRecord> writer;
  private final ByteArrayOutputStream bytes = new ByteArrayOutputStream(2048);
  private BinaryDecoder decoder;
  private BinaryEncoder encoder;
  private GenericRecord order;

  @SuppressWarnings("unchecked")
  public AvroOrders(String text) {
    Schema schema = new Schema.Parser().parse(text);
    GenericData data = new GenericData().setFastReaderEnabled(true);
    reader = data.createDatumReader(schema);
    writer = data.createDatumWriter(schema);
  }

  public byte[] mask(byte[] value) {
    if (!Arrays.equals(value, 0, FRAME.length, FRAME, 0, FRAME.length)) {
      throw new IllegalArgumentException("the record has another schema");
    }
    try {
      int length = value.length - FRAME.length;
      decoder = DecoderFactory.get().binaryDecoder(value, FRAME.length, length, decoder);
      order = reader.read(order, decoder);
      var customer = (GenericRecord) order.get("customer");
      String email = customer.get("email").toString();
      customer.put("email", "***" + email.substring(email.lastIndexOf('@')));
      bytes.reset();
      bytes.write(FRAME);
      encoder = EncoderFactory.get().binaryEncoder(bytes, encoder);
      writer.write(order, encoder);
      encoder.flush();
      return bytes.toByteArray();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
