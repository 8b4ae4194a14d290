//! wasmill's Kafka clients, on librdkafka.
