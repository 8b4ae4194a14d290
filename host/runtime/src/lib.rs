//! Runs wasmill pipelines: the driver that joins Kafka, the core and the sandbox.
