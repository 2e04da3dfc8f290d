# Prometheus alert rules. The first assumes that the scrape job is called "unseen".
groups:
  - name: unseen
    rules:
      - alert: UnseenDown
        expr: up{job="unseen"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: unseen does not answer, so rankers serve repeats. Its last log line names the cause.

      - alert: UnseenStoreDown
        expr: unseen_store_up == 0
        for: 30s
        labels: {severity: page}
        annotations:
          summary: unseen cannot reach its store, and fails calls with UNAVAILABLE.

      - alert: UnseenCallsFailing
        expr: |
          sum by (job) (rate(unseen_calls_total{status=~"UNAVAILABLE|DEADLINE_EXCEEDED|INTERNAL|UNKNOWN"}[5m]))
            / sum by (job) (rate(unseen_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 1% of calls are shed or fail. `unseen top` shows who is calling.

      - alert: UnseenFilterSlow
        expr: |
          histogram_quantile(0.99,
            sum by (job, le) (rate(unseen_call_duration_seconds_bucket{method="Filter"}[5m]))) > 0.025
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Filter's p99 is over 25 ms. Look at CPU and at cache misses.

      - alert: UnseenCommitsSlow
        expr: histogram_quantile(0.99, rate(unseen_commit_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: The disk or the store takes over 100 ms to accept a write.

      - alert: UnseenDamagedRecords
        expr: increase(unseen_damaged_records_total[2h]) > 0
        labels: {severity: ticket}
        annotations:
          summary: A record fails its checksum. Check the disk; ForgetUser clears one record.

      - alert: UnseenHidingTooMuch
        expr: rate(unseen_filters_over_rate_total[1h]) / rate(unseen_estimated_false_positive_rate_count[1h]) > 0.05
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: Over 5% of Filters exceed the configured rate, after merges, new settings or a clock step.

      # Three times the default --sweep-interval. Only one replica sweeps, hence the max.
      - alert: UnseenSweepStalled
        expr: time() - max by (job) (unseen_sweep_completed_timestamp_seconds) > 3 * 3600
        for: 2h
        labels: {severity: ticket}
        annotations:
          summary: No sweep has finished for hours, so idle users' records are neither sealed nor removed.

      - alert: UnseenFileBloated
        expr: unseen_store_file_bytes > 1e9 and unseen_store_file_bytes > 6 * (unseen_stored_bytes > 0)
        for: 6h
        labels: {severity: ticket}
        annotations:
          summary: sled's file is over 6 times the live data. Export and restore to compact it.
