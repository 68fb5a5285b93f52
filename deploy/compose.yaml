# One replica, PostgreSQL, a collector and Jaeger, for a try on your own machine. See docs/guides/deploying.md.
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
      # With no tokens, HTTP callers must use a loopback name or one listed here. This one is for other containers.
      TENTER_ALLOW_HOST: tenter
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
      # Passed on from your shell, if they are set there.
      TENTER_LLM_URL:
      TENTER_LLM_API:
      TENTER_MODEL:
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
      GEMINI_API_KEY:
      TENTER_A2A:
      TENTER_MCP:
      TENTER_ALLOW_ORIGIN:
    # gRPC, HTTP and the console.
    ports: ["127.0.0.1:50051:50051"]
    read_only: true
    cap_drop: [ALL]
    # Docker's default seccomp profile blocks user namespaces, so commands get the lower level of docs/reference/sandbox.md.
    security_opt: ["no-new-privileges:true"]
    volumes: ["data:/data", "${CONFIG_DIR:-../config}:/config:ro"]
    # Build tools run what they put in a temp folder.
    tmpfs: ["/tmp:exec,mode=1777"]
    # Longer than limits.drain_s (25) and the last commits after it.
    stop_grace_period: 45s
    healthcheck:
      # The image has no curl.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/50051 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && head -1 <&3 | grep -q ' 200 '
      interval: 5s
      timeout: 3s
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
    # Tenter's metrics, for Prometheus to scrape.
    ports: ["127.0.0.1:8889:8889"]
    restart: unless-stopped
    depends_on: [jaeger]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports: ["127.0.0.1:16686:16686"]
    restart: unless-stopped

volumes:
  data:
  postgres:
