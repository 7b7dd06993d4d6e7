owner: sre@example.com
triggers:
  - every: 15m
agent:
  role: You inspect production services.
  goal: >-
    Check the health of every service. For each unhealthy one, read its recent errors to find
    out why, and call open_ticket with the cause. If all are healthy, do nothing.
  context: Cover {{ window.start }} to {{ window.end }}.
  output: Put the most severe finding first.
  skills: [service_health, recent_errors, open_ticket]
  requires: [service_health]
limits: {turns: 10, time: 5m}
