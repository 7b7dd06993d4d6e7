owner: sre@example.com
timezone: Asia/Shanghai
triggers:
  - {every: 2s, grace: 5m}
overlap: queue
deadline: 5m   # A busy machine may start the workers long after the beat.
notify: {when: never}
steps:
  - {id: it, skill: check_stock, with: {order: tick}}
