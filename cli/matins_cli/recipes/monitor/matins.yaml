timezone: UTC   # for the quiet hours
skills:
  web: {hosts: [example.com, example.org]}   # all that a job may fetch, redirects included
channels:
  mail:
    type: email
    url: ${SMTP_URL:-smtp://localhost}   # such as smtp://user:password@smtp.example.com:587
    from: ${MAIL_FROM:-matins@localhost}
    to: ${MAIL_TO:-root@localhost}
    quiet_hours: {from: "22:00", to: "07:00", except: [critical]}
  # Or, in its place:
  # team: {type: slack, url: "${SLACK_WEBHOOK_URL}"}
notify: {to: [mail]}
