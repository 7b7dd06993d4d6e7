skills:
  databases:
    main: ${DATABASE_URL:-postgresql://localhost}   # an account that can only SELECT is best
channels:
  mail:
    type: email
    url: ${SMTP_URL:-smtp://localhost}   # such as smtp://user:password@smtp.example.com:587
    from: ${MAIL_FROM:-matins@localhost}
    to: ${MAIL_TO:-root@localhost}
notify: {to: [mail]}
