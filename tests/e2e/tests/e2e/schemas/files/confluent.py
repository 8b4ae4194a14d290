"""Confluent's serializers on one sample of each format. Keys are Avro strings.

    confluent.py FORMAT URL TOPIC            prints the sample's key and value, in Base64
    confluent.py FORMAT URL TOPIC KEY VALUE  fails unless they are the sample's
"""

import sys
from base64 import b64decode, b64encode
from datetime import date, datetime, time, timezone
from decimal import Decimal
from pathlib import Path

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

FORMAT, URL, TOPIC, *WRITTEN = sys.argv[1:]
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
registry = SchemaRegistryClient({"url": URL})


def with_reference(kind, file, name, referred):
    def text(file):
        return (Path(__file__).parent / file).read_text()

    if WRITTEN:
        return None
    registry.register_schema(name, Schema(text(referred), kind))
    return Schema(text(file), kind, [SchemaReference(name, name, 1)])


def avro():
    sample = {
        "id": 2**53 + 1,
        "amount": Decimal("-123456789012345678901234567890123456789012.30"),
        "fee": Decimal("-0.005"),
        "day": date(1969, 12, 31),
        "paid": datetime(2027, 1, 4, 12, 0, 0, 1, timezone.utc),
        "cutoff": time(23, 59, 59, 999_000),
        "rate": 0.1,
        "token": b"\0\xff",
        "state": "PAID",
        "tags": {'é"\n😀': [None, -1]},
        "to": {"city": "Köln"},
    }
    schema = with_reference("AVRO", "payment.avsc", "shop.Address", "address.avsc")
    if WRITTEN:
        return sample, AvroDeserializer(registry, conf=BY_TOPIC)
    return sample, AvroSerializer(registry, schema, conf=BY_TOPIC)


def json_schema():
    from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer

    sample = {"items": [{"count": 2**53 + 1}]}
    schema = with_reference("JSON", "order.json", "item.json", "item.json")
    if WRITTEN:
        return sample, JSONDeserializer(None, schema_registry_client=registry, conf=BY_TOPIC)
    return sample, JSONSerializer(schema, registry, conf=BY_TOPIC)


def protobuf():
    from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    files = [
        """name: "money/tax.proto" package: "money" syntax: "proto3"
        message_type { name: "Tax" field { name: "rate" number: 1 type: TYPE_FLOAT } }""",
        """name: "shop.proto" package: "shop" syntax: "proto3"
        dependency: ["money/tax.proto", "google/protobuf/timestamp.proto", "confluent/type/decimal.proto"]
        message_type { name: "First" }
        message_type { name: "Order" nested_type { name: "Other" } nested_type { name: "Line"
          field { name: "line_id" number: 1 type: TYPE_UINT64 }
          field { name: "taxes" number: 2 label: LABEL_REPEATED type_name: ".money.Tax" }
          field { name: "at" number: 3 type_name: ".google.protobuf.Timestamp" }
          field { name: "price" number: 4 type_name: ".confluent.type.Decimal" } } }""",
    ]
    pool = descriptor_pool.Default()
    for file in files:
        parsed = text_format.Parse(file, descriptor_pb2.FileDescriptorProto())
        pool.AddSerializedFile(parsed.SerializeToString())
    line = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order.Line"))
    sample = line(
        line_id=2**64 - 1,
        taxes=[{"rate": 0.19}],
        at={"seconds": 1, "nanos": 5},
        price={"value": b"\xff\x6a", "precision": 3, "scale": 2},
    )
    if WRITTEN:
        return sample, ProtobufDeserializer(line, BY_TOPIC, registry)
    return sample, ProtobufSerializer(line, registry, BY_TOPIC)


sample, convert = {"avro": avro, "json-schema": json_schema, "protobuf": protobuf}[FORMAT]()
key, value = (SerializationContext(TOPIC, field) for field in (MessageField.KEY, MessageField.VALUE))
if WRITTEN:
    read_key = AvroDeserializer(registry, conf=BY_TOPIC)
    found = read_key(b64decode(WRITTEN[0]), key), convert(b64decode(WRITTEN[1]), value)
    assert found == ("k-1", sample), f"it is not the sample: {found}"
else:
    write_key = AvroSerializer(registry, '"string"', conf=BY_TOPIC)
    print(b64encode(write_key("k-1", key)).decode(), b64encode(convert(sample, value)).decode())
