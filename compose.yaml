# Needs deskcrew.toml and .env beside it, which `deskcrew init --compose` writes.
# See docs/deployment.md.
name: deskcrew

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 120s

x-deskcrew: &deskcrew
  <<: *service
  image: ${DESKCREW_IMAGE:-deskcrew}
  init: true
  cap_drop: [ALL]
  # A process drains for up to 27 s.
  stop_grace_period: 30s
  env_file: .env
  environment:
    DESKCREW_CONFIG: /site/deskcrew.toml
    DESKCREW_DATA_DIR: /data
    DESKCREW_HOST: 0.0.0.0
    PORT: ${PORT:-8000}
    REDIS_URL: redis://:${REDIS_PASSWORD:?run deskcrew init --compose}@redis:6379/0
    WEAVIATE_URL: http://weaviate:8080
    WEAVIATE_GRPC_PORT: "50051"
  volumes:
    - .:/site:ro
  networks: [outside, stores]
  depends_on:
    redis: { condition: service_healthy }
    weaviate: { condition: service_healthy }

services:
  gateway:
    <<: *deskcrew
    command: [deskcrew, serve, --role, gateway]
    # For this machine and its TLS proxy. The chat platforms need no open port.
    ports: ["127.0.0.1:${PORT:-8000}:${PORT:-8000}"]
    healthcheck:
      <<: *health
      test: [CMD, deskcrew, health, gateway]

  desk:
    <<: *deskcrew
    command: [deskcrew, serve, --role, desk]
    healthcheck:
      <<: *health
      test: [CMD, deskcrew, health, desk]

  worker:
    <<: *deskcrew
    command: [deskcrew, worker]
    volumes:
      - .:/site:ro
      # Without SMTP settings, mail is written to outbox/ here.
      - worker:/data
    healthcheck:
      <<: *health
      test: [CMD, deskcrew, health, actions, indexing]

  redis:
    <<: *service
    image: redis:8.8-alpine
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?run deskcrew init --compose}
      # Nothing is acknowledged before it is on the disk, and nothing is evicted.
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
      # Erased text must not survive in a snapshot, or in one at the start of the append-only file.
      - --save
      - ""
      - --aof-use-rdb-preamble
      - "no"
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run deskcrew init --compose}
    volumes: [redis:/data]
    networks: [stores]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  weaviate:
    <<: *service
    image: semitechnologies/weaviate:1.39.0
    command: [--host, 0.0.0.0, --port, "8080", --scheme, http]
    environment:
      AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED: "false"
      AUTHENTICATION_APIKEY_ENABLED: "true"
      AUTHENTICATION_APIKEY_ALLOWED_KEYS: ${WEAVIATE_API_KEY:?run deskcrew init --compose}
      AUTHENTICATION_APIKEY_USERS: deskcrew
      DISABLE_TELEMETRY: "true"
      GO_PROFILING_DISABLE: "true"
      DEFAULT_VECTORIZER_MODULE: none
      PERSISTENCE_DATA_PATH: /var/lib/weaviate
      # Its data is tied to this name, which would otherwise change with the container.
      CLUSTER_HOSTNAME: node1
    volumes: [weaviate:/var/lib/weaviate]
    networks: [stores]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8080/v1/.well-known/ready"]

networks:
  outside:
  stores:
    internal: true

volumes:
  redis:
  weaviate:
  worker:
