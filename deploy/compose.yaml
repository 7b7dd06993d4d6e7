# One machine. See docs/deployment.md for the variables that it needs.
name: matins

x-matins: &matins
  image: ${MATINS_IMAGE:-matins}
  env_file:
    - {path: .env, required: false}   # The model's key, and whatever the skills read.
  environment:
    MATINS_WORKSPACE: /workspace
    MATINS_DATABASE_URL: postgresql://matins:${POSTGRES_PASSWORD:?}@postgres/matins
    MATINS_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis/0
    MATINS_CONSOLE_URL: ${MATINS_CONSOLE_URL:-http://127.0.0.1:${CONSOLE_PORT:-8470}}
    MATINS_LINK_SECRET: ${MATINS_LINK_SECRET:?}
    FLOWER_BASIC_AUTH: ${FLOWER_BASIC_AUTH:?}
  volumes:
    - ${WORKSPACE:?the path of your workspace}:/workspace:ro
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    apply: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-liveness: &liveness
  test: [CMD, sh, -c, 'find "$$MATINS_PULSE_FILE" -mmin -3 | grep -q .']
  start_period: 30s

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: matins
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql]
    restart: unless-stopped
    healthcheck:
      # Over TCP: while it sets itself up, it already answers on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=matins]
      interval: 3s
      retries: 20

  redis:
    image: redis:8
    # Nothing is saved: Postgres has all that matters.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 3s

  apply:
    <<: *matins
    command: [sh, -c, matins migrate && matins apply]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *matins
    command: [matins, worker, --task-events]
    deploy: {replicas: 2}
    stop_grace_period: 2m
    healthcheck: *liveness

  beat:
    <<: *matins
    command: [matins, beat]
    healthcheck: *liveness

  console:
    <<: *matins
    command: [matins, console, --host=0.0.0.0, "--port=${CONSOLE_PORT:-8470}"]
    ports: ["127.0.0.1:${CONSOLE_PORT:-8470}:${CONSOLE_PORT:-8470}"]
    stop_grace_period: 15s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:${CONSOLE_PORT:-8470}/readyz")

  flower:
    <<: *matins
    command: [celery, -A, matins, flower, "--port=${FLOWER_PORT:-5555}"]
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:${FLOWER_PORT:-5555}"]

volumes:
  postgres:
