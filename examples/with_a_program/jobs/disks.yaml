owner: you@example.com
triggers:
  - cron: "0 3 * * *"
agent:
  function: check_disks
  skills: [disk_report]
limits:
  tokens: 20000
