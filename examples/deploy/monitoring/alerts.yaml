groups:
  - name: wasmill
    rules:
      - alert: WasmillRecordStuck
        expr: |
          sum by (pipeline) (
            max_over_time(wasmill_waiting_partitions{reason=~"blocked-key|retrying|full-map"}[5m]) > 0
            and ignoring (reason) wasmill_oldest_unfinished_age_seconds > 600
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A failing record holds up {{ $labels.pipeline }}. Its status names the key and the error."

      - alert: WasmillHolding
        expr: max by (pipeline) (wasmill_holding) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Every call of {{ $labels.pipeline }} fails: a service is away, or the version is bad."

      - alert: WasmillCannotGoOn
        expr: sum by (pipeline, reason) (wasmill_waiting_partitions{reason=~"output-away|too-few-replicas|state-unreadable|registry"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} waits: {{ $labels.reason }}."

      - alert: WasmillBacklogGrowing
        expr: |
          sum by (pipeline) (wasmill_backlog) > 10000
          and deriv((sum by (pipeline) (wasmill_backlog))[15m:1m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} falls behind, by {{ $value | humanize }} records now."

      - alert: WasmillDeadLetters
        expr: sum by (pipeline) (increase(wasmill_records_total{outcome="dead_letter"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} has written dead letters."

      - alert: WasmillRecordsLost
        expr: sum by (pipeline) (increase(wasmill_offsets_lost_total[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Retention removed records before {{ $labels.pipeline }} had finished them."

      - alert: WasmillOffsetMapRefused
        expr: sum by (pipeline) (increase(wasmill_offset_maps_refused_total[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} did not believe an offset map, so finished records ran again."

      - alert: WasmillCommitsFailing
        expr: |
          sum by (pipeline) (rate(wasmill_commits_total{result="failed"}[5m])) > 0
          and sum by (pipeline) (rate(wasmill_commits_total{result="ok"}[5m])) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No commit of {{ $labels.pipeline }} succeeds."

      - alert: WasmillStalled
        expr: min by (pipeline) (wasmill_healthy) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A partition of {{ $labels.pipeline }} stands still for no known cause."

      - alert: WasmillNoWorkingMember
        expr: |
          max by (pipeline) (wasmill_ready) == 0
          or (max by (pipeline) (max_over_time(wasmill_ready[1h])) unless max by (pipeline) (wasmill_ready))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No member of {{ $labels.pipeline }} is in its group. After a removal, this ends within an hour."

      - alert: WasmillVersionFailed
        expr: max by (pipeline) (wasmill_failed) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The deployed version of {{ $labels.pipeline }} does not run. `wasmill list` says why."
