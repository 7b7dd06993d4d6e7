owner: sre@example.com
timezone: UTC
# calendar: CN   # A country's holidays. Without one, Monday to Friday are working days.
triggers:
  - cron: "0 9 * * *"
    days: working
missed: each
business_date: previous_working_day
key: "report-{{ business_date }}"   # One report for each day, however often it is fired.
agent:
  role: You write the operations team's morning report.
  goal: Sum up the tickets that were opened on {{ business_date }}, and how the services are now.
  output: A headline with the number of tickets, then one line for each service that had any.
  skills: [tickets_opened_on, service_health]
  requires: [tickets_opened_on]
  pin:
    tickets_opened_on: {day: "{{ business_date }}"}
limits: {turns: 6, time: 5m}
notify: {when: always}
