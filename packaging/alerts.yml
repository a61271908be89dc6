# Prometheus rules for the /metrics of howdah's servers, scraped under the job name "howdah".
groups:
  - name: howdah
    rules:
      - alert: HowdahDown
        expr: up{job="howdah"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, and Hadoop's sinks drop their points meanwhile."

      # The threshold leaves room for pacing, which holds some logs back for up to 15 minutes on purpose.
      - alert: HowdahLogsLag
        expr: max by (host) (howdah_logs_lag_seconds) > 1200
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Logs of {{ $labels.host }} are over 20 minutes behind. Run howdahctl status there."

      - alert: HowdahFlushLag
        expr: howdah_unflushed_batches >= 6
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Points of {{ $labels.instance }} do not reach the archive. Its log says why."

      - alert: HowdahRefusesPoints
        expr: >-
          increase(howdah_refused_points_total[10m]) > 0 or increase(howdah_bad_entries_total[10m]) > 0
          or increase(howdah_refused_posts_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has refused points. howdahctl status names the sender and the cause."

      - alert: HowdahDiskLow
        expr: howdah_disk_free_bytes / howdah_disk_size_bytes < 0.1 or howdah_disk_free_bytes < 1e9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The data directory of {{ $labels.instance }} is nearly full. Then it refuses posts."

      - alert: HowdahNamesNearlyFull
        expr: howdah_names_used_ratio > 0.8
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} will soon refuse new metrics. Give it more memory."

      - alert: HowdahLostPoints
        expr: howdah_losses_total > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has found a damaged file. howdahctl status says what is lost."

      - alert: HowdahAgentSilent
        expr: max by (host) (howdah_agent_silent) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The agent on {{ $labels.host }} is silent, so its logs are not shipped. Start it, or run howdahctl accept."

      - alert: HowdahCollectorSilent
        expr: howdah_silent_collectors > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A collector beside {{ $labels.instance }} does not answer, and may hold points. howdahctl status names it."

      - alert: HowdahOpenIncidents
        expr: howdah_open_incidents > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The archive of {{ $labels.instance }} records a loss. howdahctl accept lists it."

      - alert: HowdahExpiryHeld
        expr: howdah_expiry_held > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} doubts its clock, and expires nothing. howdahctl status says what to do."
