# Checks some sites every minute. It needs no model.
owner: you@example.com
triggers:
  - every: 1m
memory:
  initial:
    sites:   # Only a critical one wakes you.
      - {url: "https://example.com/", severity: critical}
      - {url: "https://example.org/", severity: warning}
steps:
  - id: check
    for_each: memory.sites
    skill: fetch_page
    with: {url: "{{ item.url }}", max_chars: 0}
findings:
  for_each: memory.sites
  if: not steps.check[index].ok
  subject: "{{ item.url }}"
  severity: "{{ item.severity }}"
  summary: >-
    {{ item.url }} is down:
    {{ steps.check[index].error or "HTTP %s" % steps.check[index].status }}.
notify:
  remind: 2h         # until someone acknowledges it
  resolve_after: 3   # so a site that flaps is one finding
