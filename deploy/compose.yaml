# One replica, PostgreSQL, a collector and Jaeger, for a try on your own machine. See docs/guides/replicas.md.
name: tenter

services:
  tenter:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: tenter:0.2.0
    environment:
      TENTER_DATABASE: postgres://tenter@postgres/tenter
      # Apart from the URL, so that it needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      TENTER_ADVERTISE: tenter
      # The port is published on loopback alone. Set TENTER_TOKENS instead before you publish it further.
      TENTER_ALLOW_UNAUTHENTICATED: "true"
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
      # Passed on from your shell, if they are set there.
      TENTER_LLM_URL:
      TENTER_MODEL:
      OPENAI_API_KEY:
    ports: ["127.0.0.1:50051:50051"]
    read_only: true
    cap_drop: [ALL]
    # Docker's default seccomp profile blocks user namespaces, so commands get the lower level of docs/reference/sandbox.md.
    security_opt: ["no-new-privileges:true"]
    volumes: ["data:/data"]
    # Build tools run what they put in a temp folder.
    tmpfs: ["/tmp:exec,mode=1777"]
    # Longer than limits.drain_s (25) and the last commits after it.
    stop_grace_period: 45s
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      collector: {condition: service_started}

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: tenter
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, which the image's first, temporary server does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tenter]
      interval: 2s
      retries: 30
    restart: unless-stopped

  collector:
    image: otel/opentelemetry-collector:0.140.0
    volumes: ["./collector.yaml:/etc/otelcol/config.yaml:ro"]
    restart: unless-stopped
    depends_on: [jaeger]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports: ["127.0.0.1:16686:16686"]
    restart: unless-stopped

volumes:
  data:
  postgres:
