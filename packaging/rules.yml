# Rules for `howdah serve --rules`, over the series that howdah's agents record.
groups:
  - name: howdah
    rules:
      # An agent that stops with everything shipped sends 0 as its last heartbeat.
      - alert: AgentDead
        expr: last_over_time(agent_heartbeat_seconds{app="HOST"}[1d]) > 0 unless agent_heartbeat_seconds{app="HOST"}
        labels:
          severity: critical
        annotations:
          summary: The agent on {{ $labels.host }} has been silent for more than five minutes.

      - alert: ShippingLag
        expr: logs_lag_seconds{app="HOST"} > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The logs of {{ $labels.host }} are {{ $value | humanizeDuration }} behind.

      - alert: DiskFull
        expr: max by (host) ({__name__=~"mount_.*_percent|disk_percent", app="HOST"}) > 90
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A disk of {{ $labels.host }} is {{ $value | humanize }} % full.

      - alert: MissingBlocks
        expr: max(dfs_FSNamesystem_MissingBlocks{app="namenode"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: HDFS has no replica of {{ $value | humanize }} blocks.
