# From the project's root: docker build -f deploy/Dockerfile -t cart-replica .
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /usr/local/bin/cart-replica /usr/local/bin/
USER 10001:10001
ENV CART_REPLICA_DEFAULT_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["cart-replica"]
CMD ["serve"]
