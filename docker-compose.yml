# One server:   docker compose up -d --wait
#               export LSHDB_DB=postgresql://postgres:$POSTGRES_PASSWORD@127.0.0.1:5432/postgres
# A cluster:    docker compose --profile citus run --rm citus-setup
#               export LSHDB_DB=postgresql://postgres:$POSTGRES_PASSWORD@127.0.0.1:5433/postgres
x-server: &server
  environment:
    POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?Choose a password and set POSTGRES_PASSWORD}
    # Citus's nodes log in to each other with it.
    PGPASSWORD: *password
  command: postgres -c shared_buffers=1GB -c max_wal_size=4GB -c wal_writer_delay=20ms
  shm_size: 1gb
  healthcheck:
    # Over TCP, because the temporary server of the first start answers on the socket only.
    test: pg_isready -h 127.0.0.1 -U postgres
    interval: 2s
    retries: 60

x-citus: &citus
  <<: *server
  image: citusdata/citus:13.0
  profiles: [citus]

services:
  postgres:
    <<: *server
    image: postgres:17
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]

  coordinator:
    <<: *citus
    ports: ["127.0.0.1:5433:5432"]
    volumes: ["coordinator:/var/lib/postgresql/data"]

  worker-1:
    <<: *citus
    volumes: ["worker-1:/var/lib/postgresql/data"]

  worker-2:
    <<: *citus
    volumes: ["worker-2:/var/lib/postgresql/data"]

  citus-setup:
    <<: *citus
    healthcheck: {disable: true}
    depends_on:
      coordinator: {condition: service_healthy}
      worker-1: {condition: service_healthy}
      worker-2: {condition: service_healthy}
    command: >
      psql -h coordinator -U postgres -v ON_ERROR_STOP=1
      -c "SELECT citus_set_coordinator_host('coordinator', 5432)"
      -c "SELECT citus_add_node('worker-1', 5432)"
      -c "SELECT citus_add_node('worker-2', 5432)"

volumes:
  postgres:
  coordinator:
  worker-1:
  worker-2:
