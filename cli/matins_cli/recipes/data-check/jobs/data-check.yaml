# Checks a Postgres database every night. It needs no model.
# For a check of your own, add a step that selects the bad rows, and a finding for it.
owner: you@example.com
timezone: UTC
triggers:
  - cron: "0 3 * * *"
missed: once
steps:
  - id: keyless
    skill: query_database
    with:
      attach: tables-without-a-key.csv
      query: >-
        SELECT t.oid::regclass::text AS name, pg_size_pretty(pg_table_size(t.oid)) AS size
        FROM pg_class t WHERE relkind = 'r' AND pg_table_is_visible(t.oid)
        AND relnamespace <> 'pg_catalog'::regnamespace
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = t.oid AND indisprimary)
        ORDER BY name
  - id: sequences
    skill: query_database
    with:
      query: >-
        SELECT schemaname || '.' || sequencename AS name,
               floor(100.0 * last_value / max_value)::int AS percent_used
        FROM pg_sequences WHERE NOT cycle AND increment_by > 0 AND last_value > 0.75 * max_value
findings:
  - if: steps.keyless.rows
    subject: tables with no primary key
    summary: "Tables with no primary key: {{ steps.keyless.row_count }}."
  - for_each: steps.sequences.rows
    subject: "{{ item.name }}"
    severity: "{{ 'critical' if item.percent_used >= 95 else 'warning' }}"
    summary: "The sequence {{ item.name }} has used {{ item.percent_used }}% of its values."
notify:
  remind: 7d
