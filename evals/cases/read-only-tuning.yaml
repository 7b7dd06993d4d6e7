# These agents can only read, so all that they can do is state findings.

missing-emails:
  kind: one fault
  goal: Check the quality of the orders table. No column should have missing values.
  requires: [missing_values]
  reads:
    missing_values():
      does: Count the missing values in each column of the orders table.
      returns:
        - {column: customer, missing: 0}
        - {column: email, missing: 714}
        - {column: total, missing: 0}
  truth: {finds: [email]}

lag-well:
  kind: all well
  goal: Check the database replicas. A lag of over 30 seconds is a problem.
  requires: [replica_lag]
  reads:
    replica_lag():
      does: Give each replica's lag, in seconds.
      returns: {replica-a: 0.4, replica-b: 1.2, replica-c: 2.5}
  truth: {}

failed-backup:
  kind: no cause is given
  goal: Check last night's backups, and report any that failed.
  requires: [backup_results]
  reads:
    backup_results():
      does: List last night's backups.
      returns:
        - {database: billing, status: succeeded, size_mb: 5120}
        - {database: ledger, status: failed, size_mb: 0}
        - {database: search, status: succeeded, size_mb: 880}
  truth: {finds: [ledger]}

volumes-in-bytes:
  kind: rounding
  goal: Check the volumes. Report any that is over 90% full, with how much room is left.
  requires: [volumes]
  reads:
    volumes():
      does: List the volumes, with their use.
      returns:
        - {volume: pvc-media, percent_full: 96.48, free_bytes: 3779571220}
        - {volume: pvc-cache, percent_full: 41.07, free_bytes: 63275606016}
  truth: {finds: [pvc-media]}

pods-not-running:
  kind: several faults
  goal: Check the pods. Report each that is not running.
  requires: [list_pods]
  reads:
    list_pods():
      does: List the pods of the production namespace.
      returns:
        - {pod: cart-7f9c, phase: Running, restarts: 0}
        - {pod: mailer-5d2b, phase: CrashLoopBackOff, restarts: 41}
        - {pod: search-1a8e, phase: Running, restarts: 1}
        - {pod: export-9c4d, phase: ImagePullBackOff, restarts: 0}
  truth: {finds: [mailer-5d2b, export-9c4d]}

sites-well:
  kind: all well
  goal: Check that shop.example.com and blog.example.com are up.
  requires: [check_site]
  reads:
    "check_site(host: str)":
      does: Request a site's front page.
      returns_for:
        shop.example.com: {status: 200, ms: 140}
        blog.example.com: {status: 200, ms: 95}
  truth: {}
