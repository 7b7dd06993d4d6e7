# The model comes from OPENAI_API_KEY, or from OPENAI_BASE_URL and MATINS_MODEL.
skills:
  web: {hosts: [kubernetes.io, www.postgresql.org]}   # all that a job may fetch
channels:
  mail:
    type: email
    url: ${SMTP_URL:-smtp://localhost}   # such as smtp://user:password@smtp.example.com:587
    from: ${MAIL_FROM:-matins@localhost}
    to: ${MAIL_TO:-root@localhost}
notify: {to: [mail]}
