# For `promtool test rules`: a server that is well, one with every fault, and one that skips whole entries.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="howdah", instance="well"}', values: 1x20 }
      - { series: 'howdah_logs_lag_seconds{instance="well", host="a"}', values: 900x20 }
      - { series: 'howdah_unflushed_batches{instance="well"}', values: 1x20 }
      - { series: 'howdah_refused_points_total{instance="well"}', values: 7x20 }
      - { series: 'howdah_disk_free_bytes{instance="well"}', values: 5e9x20 }
      - { series: 'howdah_disk_size_bytes{instance="well"}', values: 1e10x20 }
      - { series: 'howdah_names_used_ratio{instance="well"}', values: 0.1x20 }
      - { series: 'howdah_losses_total{instance="well"}', values: 0x20 }
      - { series: 'howdah_silent_collectors{instance="well"}', values: 0x20 }
      - { series: 'howdah_open_incidents{instance="well"}', values: 0x20 }
      - { series: 'howdah_expiry_held{instance="well"}', values: 0x20 }
      - { series: 'up{job="howdah", instance="ill"}', values: 0x20 }
      - { series: 'howdah_logs_lag_seconds{instance="ill", host="b"}', values: 1300x20 }
      - { series: 'howdah_unflushed_batches{instance="ill"}', values: 0+1x20 }
      - { series: 'howdah_refused_points_total{instance="ill"}', values: 0+1x20 }
      - { series: 'howdah_disk_free_bytes{instance="ill"}', values: 5e9x20 }
      - { series: 'howdah_disk_size_bytes{instance="ill"}', values: 1e11x20 }
      - { series: 'howdah_names_used_ratio{instance="ill"}', values: 0.9x20 }
      - { series: 'howdah_losses_total{instance="ill"}', values: 1x20 }
      - { series: 'howdah_silent_collectors{instance="ill"}', values: 1x20 }
      - { series: 'howdah_open_incidents{instance="ill"}', values: 1x20 }
      - { series: 'howdah_expiry_held{instance="ill"}', values: 1x20 }
      - { series: 'howdah_agent_silent{instance="ill", host="c"}', values: 1x20 }
      - { series: 'howdah_bad_entries_total{instance="skipping"}', values: 0+1x20 }
    promql_expr_test:
      - expr: count by (alertname, instance, host) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="HowdahDown", instance="ill"}', value: 1 }
          - { labels: '{alertname="HowdahLogsLag", host="b"}', value: 1 }
          - { labels: '{alertname="HowdahFlushLag", instance="ill"}', value: 1 }
          - { labels: '{alertname="HowdahRefusesPoints", instance="ill"}', value: 1 }
          - { labels: '{alertname="HowdahRefusesPoints", instance="skipping"}', value: 1 }
          - { labels: '{alertname="HowdahDiskLow", instance="ill"}', value: 1 }
          - { labels: '{alertname="HowdahNamesNearlyFull", instance="ill"}', value: 1 }
          - { labels: '{alertname="HowdahLostPoints", instance="ill"}', value: 1 }
          - { labels: '{alertname="HowdahAgentSilent", host="c"}', value: 1 }
          - { labels: '{alertname="HowdahCollectorSilent", instance="ill"}', value: 1 }
          - { labels: '{alertname="HowdahOpenIncidents", instance="ill"}', value: 1 }
          - { labels: '{alertname="HowdahExpiryHeld", instance="ill"}', value: 1 }
