# From the repository's root: docker build -f deploy/Dockerfile -t tenter:0.2.0 .
# See docs/guides/deploying.md.

FROM rust:1.95-trixie AS build
WORKDIR /source
# .dockerignore lets in only what the build reads. The console is already built, so no Node is needed.
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin tenter && cp target/release/tenter /tenter

# Not distroless: agents' commands and --worker run in /bin/sh. Add git and their toolchains in an image built on this one.
FROM debian:trixie-slim
# A pinned version would vanish from Debian's archive at its next update.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /nonexistent tenter \
    && install -d -o tenter -g tenter -m 700 /data
COPY --from=build /tenter /usr/local/bin/tenter
# The sample config. Mount your own here, or remove this one first: a COPY over it would keep its agents.
COPY config /config

# The server writes only /data and /tmp, so mount those two and the root can be read-only.
ENV TENTER_DATA=/data TENTER_LISTEN=0.0.0.0:50051
# By number, so that Kubernetes can check runAsNonRoot.
USER 10001:10001
# gRPC, HTTP, the console, A2A, MCP and the health paths.
EXPOSE 50051
# tini reaps what an MCP server or a worker orphans.
ENTRYPOINT ["tini", "--", "tenter"]
CMD ["serve", "/config"]
