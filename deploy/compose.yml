# A whole system on one machine:
#
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16) READ_TOKEN=$(openssl rand -hex 16) WRITE_TOKEN=$(openssl rand -hex 16)
#   docker compose -f deploy/compose.yml up --build
#
# Pods on :8080 and :8081, Kafka on :9092, Prometheus on :9090, Grafana on :3000.
name: cart-replica

x-pod: &pod
  build: { context: .., dockerfile: deploy/Dockerfile }
  command: [serve, --config, /etc/cart-replica.toml]
  volumes: ["./compose.toml:/etc/cart-replica.toml:ro"]
  environment:
    CART_REPLICA_POSTGRES__URL: postgres://carts:${POSTGRES_PASSWORD:?set it first}@postgres/carts?sslmode=disable
    CART_REPLICA_AUTH__READ: ${READ_TOKEN:?set it first}
    CART_REPLICA_AUTH__WRITE: ${WRITE_TOKEN:?set it first}
  depends_on: [postgres, topic]
  read_only: true
  restart: unless-stopped
  stop_grace_period: 15s

services:
  pod-1: { <<: *pod, ports: ["127.0.0.1:8080:8080"] }
  pod-2: { <<: *pod, ports: ["127.0.0.1:8081:8080"] }

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: carts
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it first}
    volumes: ["postgres:/var/lib/postgresql/data"]

  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  # A pod never creates its topic.
  topic:
    image: apache/kafka:4.1.0
    command: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic carts --partitions 6
    depends_on: [kafka]
    restart: on-failure

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../grafana/alerts.yml:/etc/grafana/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/cart-replica.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  postgres:
