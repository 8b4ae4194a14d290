# The benchmark fills in the variables. Several batches of a partition are in flight at once, so
# this keeps no order.
http:
  enabled: false
metrics:
  none: {}
logger:
  level: WARN

input:
  kafka_franz:
    seed_brokers: ["${BROKERS}"]
    topics: ["${INPUT}"]
    consumer_group: "${GROUP}"
    # A partition that reaches this limit is paused, for up to a second.
    checkpoint_limit: 1000000
    auto_replay_nacks: false
    batching:
      count: 1000
      period: 5ms

pipeline:
  threads: -1
  processors:
    - wasm:
        module_path: "${MODULE}"
        function: "${FUNCTION}"

output:
  kafka_franz:
    seed_brokers: ["${BROKERS}"]
    topic: "${OUTPUT}"
    key: ${! @kafka_key }
    idempotent_write: true
    compression: none
    max_in_flight: 32
    max_buffered_records: 100000
