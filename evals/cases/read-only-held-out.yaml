# These jobs are for the final figures only. Tune nothing on them.

stuck-queue:
  kind: one fault
  goal: Check the message queues. A queue with no consumers is a problem.
  requires: [queue_stats]
  reads:
    queue_stats():
      does: List the queues, with their depth and their consumers.
      returns:
        - {queue: invoices, depth: 18342, consumers: 0}
        - {queue: thumbnails, depth: 12, consumers: 4}
        - {queue: audit, depth: 0, consumers: 1}
  truth: {finds: [invoices]}

tokens-well:
  kind: all well
  goal: Check the service tokens. Report any that expires within 14 days.
  requires: [list_tokens]
  reads:
    list_tokens():
      does: List the service tokens, with the days until each expires.
      returns:
        - {token: ci-deploy, days_left: 88}
        - {token: metrics-push, days_left: 203}
  truth: {}

refused-logins:
  kind: counting
  goal: Read the login log. Report any account with three or more refused logins, and how many.
  requires: [login_log]
  reads:
    login_log():
      does: Give the last hour of the login log.
      returns: |
        02:01 accepted user=svc-backup
        02:07 refused user=svc-report
        02:08 refused user=svc-report
        02:08 refused user=svc-report
        02:09 refused user=svc-report
        02:31 accepted user=svc-export
  truth: {finds: [svc-report]}

over-budget:
  kind: several faults
  goal: Check this month's cloud spend. Report each team that is over its budget, and by how much.
  requires: [team_spend]
  reads:
    team_spend():
      does: Give each team's spend and budget, in dollars.
      returns:
        - {team: analytics, spent: 14870.25, budget: 12000}
        - {team: checkout, spent: 6210.5, budget: 9000}
        - {team: research, spent: 31420.9, budget: 20000}
  truth: {finds: [analytics, research]}

dns-records:
  kind: in Chinese
  goal: 检查各个域名的解析。报告解析失败的域名。
  requires: [resolve_all]
  reads:
    resolve_all():
      does: 解析所有域名，并给出每个域名的结果。
      returns:
        - {域名: api.example.cn, 结果: 成功}
        - {域名: pay.example.cn, 结果: 失败}
  truth: {finds: [pay\.example\.cn]}

quota-unreadable:
  kind: a tool fails
  goal: Check the project's quotas. Report any that is over 80% used.
  requires: [read_quotas]
  reads:
    read_quotas():
      does: List the quotas, with their use.
      fails: permission denied for the monitoring account
  truth: {cause: permission|denied}
