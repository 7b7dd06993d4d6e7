owner: you@example.com
triggers:
  - cron: "0 3 * * *"
agent:
  function: check_disks
  goal: Check /. If it is over 80% full, open a ticket.
  skills: [disk_usage, open_ticket]
  requires: [disk_usage]
limits:
  tokens: 20000
