# Set POSTGRES_PASSWORD (letters and digits, as it goes into a URL), RELEASES_TOKEN, ONCALL_TOKEN and
# GITEA_SECRET, then: docker compose -f deploy/compose.yaml up
name: pubtx

services:
  pubtx:
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment:
      PUBTX_LEDGER_URL: postgres://pubtx:${POSTGRES_PASSWORD:?}@postgres/pubtx?sslmode=disable # on this private network alone
      RELEASES_TOKEN: ${RELEASES_TOKEN:?}
      ONCALL_TOKEN: ${ONCALL_TOKEN:?}
      GITEA_SECRET: ${GITEA_SECRET:?}
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces
    volumes: ["./pubtx.toml:/etc/pubtx/pubtx.toml:ro"]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:9464:9464"]
    depends_on:
      postgres: { condition: service_healthy }
    restart: unless-stopped
    stop_grace_period: 45s

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: pubtx
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["ledger:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, pubtx]
      interval: 2s
      retries: 30
    restart: unless-stopped

  jaeger:
    image: jaegertracing/all-in-one:1.62.0
    ports: ["127.0.0.1:16686:16686"]
    restart: unless-stopped

volumes:
  ledger:
