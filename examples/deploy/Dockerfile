# From the repository's root: docker build -f examples/deploy/Dockerfile -t wasmill .

# This image has the C compiler, make and perl that librdkafka and OpenSSL need.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && strip target/release/wasmill

# glibc, libgcc and certificate authorities, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/wasmill /usr/local/bin/wasmill
# Compiled components and cached state. All of it can be rebuilt.
ENV WASMILL_CACHE_DIR=/home/nonroot/cache
USER 65532:65532
WORKDIR /pipeline
EXPOSE 9464
ENTRYPOINT ["/usr/local/bin/wasmill"]
CMD ["run", "--listen", "0.0.0.0:9464", "--log-format", "json"]
