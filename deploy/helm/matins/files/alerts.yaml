# Every console reports the whole fleet, hence each `max`. Scrape with `honor_labels: true`.
groups:
  - name: matins
    rules:
      - alert: MatinsNotScraped
        expr: absent(matins_processes)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Matins has no metrics. Its consoles or its Postgres are down, or the token is wrong.
      - alert: MatinsProcessMissing
        expr: max by (namespace, role) (matins_processes) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.role }} is alive."
      - alert: MatinsRedisDown
        expr: max by (namespace) (matins_redis_up) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Redis does not answer. Nothing is lost, but runs wait.
      - alert: MatinsLaneBehind
        expr: max by (namespace, lane) (matins_queue_age_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Runs in the lane {{ $labels.lane }} wait over 5 minutes for a worker."
      - alert: MatinsJobOverdue
        expr: max by (namespace, job) (matins_job_overdue) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} should have run, and has not."
      - alert: MatinsRunsFailing
        expr: max by (namespace, job) (increase(matins_runs_total{verdict="failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.job }} has failed."
      - alert: MatinsUnknownWrite
        expr: max by (namespace, job) (matins_runs_waiting{reason="unknown_write"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.job }} waits for someone to say whether a write happened."
      - alert: MatinsMessagesStuck
        expr: max by (namespace, channel) (matins_outbox_age_seconds) > 600
        labels: {severity: critical}
        annotations:
          summary: "Messages to {{ $labels.channel }} are not being delivered."
      - alert: MatinsBreakerOpen
        expr: max by (namespace, name) (matins_breaker_open) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} keeps failing, so its calls are held back."
