# docker compose up
# mnistsearch study create --budget 1000      (in this folder)
# http://127.0.0.1:8080
#
# docs/deploy.md covers the ports, GPUs, backups and workers on other hosts.

x-client: &client
  build: .
  user: "999"
  init: true
  restart: unless-stopped
  environment:
    MNISTSEARCH_STORAGE: postgresql://mnistsearch@postgres:5432/mnistsearch
    PGPASSFILE: /secrets/pgpass
  volumes:
    - secrets:/secrets:ro
  depends_on:
    postgres:
      condition: service_healthy

services:
  # Runs once at each start, as root so that it can hand files to their owners. It mounts the
  # project folder, since Docker would create a missing .mnistsearch/ as root.
  init:
    build: .
    user: "0"
    network_mode: none
    restart: "no"
    command:
      - python
      - -m
      - mnistsearch.cli.compose
      - --secrets=/secrets
      - --project=/project
      - --database-port=${MNISTSEARCH_DATABASE_PORT:-15432}
      - --dashboard-port=${MNISTSEARCH_DASHBOARD_PORT:-8080}
    volumes:
      - secrets:/secrets
      - .:/project:z # z lets the container write here under SELinux

  postgres:
    image: docker.io/library/postgres:18
    user: "999"
    restart: unless-stopped
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: mnistsearch
      POSTGRES_DB: mnistsearch
      POSTGRES_PASSWORD_FILE: /secrets/password
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
    volumes:
      - secrets:/secrets:ro
      - database:/var/lib/postgresql
    ports:
      - 127.0.0.1:${MNISTSEARCH_DATABASE_PORT:-15432}:5432
    healthcheck:
      # Over TCP: the server that sets up a new database listens on a socket file alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=mnistsearch]
      interval: 2s
      retries: 30
    depends_on:
      init:
        condition: service_completed_successfully

  dashboard:
    <<: *client
    command: [mnistsearch, dashboard, --host=0.0.0.0, --port=8080, --published-on-loopback]
    ports:
      - 127.0.0.1:${MNISTSEARCH_DASHBOARD_PORT:-8080}:8080
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8080/health")
      interval: 10s
      start_period: 30s

  # One training process for each core that the container may use.
  worker:
    <<: *client
    command: [mnistsearch, worker]
    stop_grace_period: 30s

volumes:
  database:
  secrets:
