# One server:   docker compose up -d --wait
#               export LSHDB_DB=postgresql://postgres:$POSTGRES_PASSWORD@127.0.0.1:5432/postgres
# A cluster:    docker compose --profile citus run --rm citus-setup
#               export LSHDB_DB=postgresql://postgres:$POSTGRES_PASSWORD@127.0.0.1:5433/postgres
x-server: &server
  environment:
    POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?Choose a password and set POSTGRES_PASSWORD}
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
  # The image is published for no other processor. On Arm, Docker emulates it, slowly.
  platform: linux/amd64
  profiles: [citus]
  command: postgres -c shared_buffers=1GB -c max_wal_size=4GB -c wal_writer_delay=20ms -c hba_file=/etc/pg_hba.conf
  configs: [{source: citus-hba, target: /etc/pg_hba.conf}]

services:
  postgres:
    <<: *server
    image: postgres:17
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]

  coordinator:
    <<: *citus
    ports: ["127.0.0.1:5433:5432"]
    networks: {citus: {ipv4_address: 172.29.63.17}}
    volumes: ["coordinator:/var/lib/postgresql/data"]

  worker-1:
    <<: *citus
    networks: {citus: {ipv4_address: 172.29.63.18}}
    volumes: ["worker-1:/var/lib/postgresql/data"]

  worker-2:
    <<: *citus
    networks: {citus: {ipv4_address: 172.29.63.19}}
    volumes: ["worker-2:/var/lib/postgresql/data"]

  citus-setup:
    <<: *citus
    environment: {PGPASSWORD: *password}
    networks: [citus]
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

networks:
  citus:
    ipam:
      config: [{subnet: 172.29.63.0/24, gateway: 172.29.63.1, ip_range: 172.29.63.128/25}]

configs:
  citus-hba:
    # The coordinator logs in to each worker as whichever role is querying, and does not know its password.
    # So the nodes, at addresses 16 to 31, trust each other. Clients come from other addresses, and need a password.
    content: |
      local all all trust
      host all all 127.0.0.1/32 trust
      host all all ::1/128 trust
      host all all 172.29.63.16/28 trust
      host all all all scram-sha-256

volumes:
  postgres:
  coordinator:
  worker-1:
  worker-2:
