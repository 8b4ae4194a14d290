# promtool test rules alerts.test.yaml
# Each pipeline is in the trouble that it is named for, and must raise that alert and no other.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'wasmill_waiting_partitions{pipeline="stuck", reason="blocked-key"}', values: 1+0x30 }
      - { series: 'wasmill_oldest_unfinished_age_seconds{pipeline="stuck"}', values: 0+60x30 }
      - { series: 'wasmill_holding{pipeline="holding"}', values: 1+0x30 }
      - { series: 'wasmill_waiting_partitions{pipeline="away", reason="output-away"}', values: 1+0x30 }
      - { series: 'wasmill_backlog{pipeline="behind"}', values: 0+5000x30 }
      - { series: 'wasmill_records_total{pipeline="letters", outcome="dead_letter"}', values: 0+0x25 1+0x5 }
      - { series: 'wasmill_offsets_lost_total{pipeline="lost"}', values: 0+0x25 9+0x5 }
      - { series: 'wasmill_offset_maps_refused_total{pipeline="refused"}', values: 0+0x25 1+0x5 }
      - { series: 'wasmill_commits_total{pipeline="uncommitted", result="failed"}', values: 0+1x30 }
      - { series: 'wasmill_commits_total{pipeline="uncommitted", result="ok"}', values: 7+0x30 }
      - { series: 'wasmill_healthy{pipeline="stalled"}', values: 0+0x30 }
      - { series: 'wasmill_ready{pipeline="gone"}', values: 1+0x10 }
      - { series: 'wasmill_failed{pipeline="failed"}', values: 1+0x30 }
      # This one retries now and then, and works off a backlog.
      - { series: 'wasmill_waiting_partitions{pipeline="fine", reason="retrying"}', values: 1+0x30 }
      - { series: 'wasmill_oldest_unfinished_age_seconds{pipeline="fine"}', values: 90+0x30 }
      - { series: 'wasmill_backlog{pipeline="fine"}', values: 900000-5000x30 }
      - { series: 'wasmill_commits_total{pipeline="fine", result="failed"}', values: 0+1x30 }
      - { series: 'wasmill_commits_total{pipeline="fine", result="ok"}', values: 0+60x30 }
      - { series: 'wasmill_ready{pipeline="fine"}', values: 0 1+0x29 }
    promql_expr_test:
      - expr: count by (alertname, pipeline) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="WasmillRecordStuck", pipeline="stuck"}', value: 1 }
          - { labels: '{alertname="WasmillHolding", pipeline="holding"}', value: 1 }
          - { labels: '{alertname="WasmillCannotGoOn", pipeline="away"}', value: 1 }
          - { labels: '{alertname="WasmillBacklogGrowing", pipeline="behind"}', value: 1 }
          - { labels: '{alertname="WasmillDeadLetters", pipeline="letters"}', value: 1 }
          - { labels: '{alertname="WasmillRecordsLost", pipeline="lost"}', value: 1 }
          - { labels: '{alertname="WasmillOffsetMapRefused", pipeline="refused"}', value: 1 }
          - { labels: '{alertname="WasmillCommitsFailing", pipeline="uncommitted"}', value: 1 }
          - { labels: '{alertname="WasmillStalled", pipeline="stalled"}', value: 1 }
          - { labels: '{alertname="WasmillNoWorkingMember", pipeline="gone"}', value: 1 }
          - { labels: '{alertname="WasmillVersionFailed", pipeline="failed"}', value: 1 }
