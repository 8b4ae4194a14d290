//! The `wasmill` binary against Apache Kafka. One test program, because each takes long to link.

mod harness;
