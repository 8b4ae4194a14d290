//! A Kafka record and a handler's outputs, as wasmill's crates pass them around.
