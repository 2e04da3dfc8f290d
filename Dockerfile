FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out

FROM debian:bookworm-slim
# The certificates are for rediss://, and the zones for `import --timezone`.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 unseen \
    && install -d -o unseen -g unseen /data
COPY --from=build /out/bin/unseen /usr/local/bin/unseen
USER 10001
WORKDIR /data
VOLUME /data
# Beyond loopback, so the server starts only with a token or client certificates.
ENV UNSEEN_LISTEN=[::]:50051
EXPOSE 50051
ENTRYPOINT ["unseen"]
CMD ["serve"]
