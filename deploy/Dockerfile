# From the repository's root: docker build -f deploy/Dockerfile -t pubtx .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o 65532 -g 65532 /var/lib/pubtx
COPY --from=build /src/target/release/pubtx /usr/local/bin/pubtx
USER 65532:65532
WORKDIR /var/lib/pubtx
EXPOSE 50051 9464
ENTRYPOINT ["pubtx"]
CMD ["serve", "--config", "/etc/pubtx/pubtx.toml"]
