FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# .git comes too, since Go takes the version from it.
COPY . .
ARG TARGETARCH
RUN go run ./internal/dev/release -out /dist "linux/$TARGETARCH" \
 && mkdir /release \
 && tar -xzf /dist/*.tar.gz -C /release --strip-components=1

# Debian has the bash and the tools that shell scripts expect.
FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl tini \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 errand \
 && useradd --uid 10001 --gid errand --home-dir /data errand \
 && install -d -o errand -g errand /data \
 && mkdir /jobs
COPY --from=build /release/errand /usr/local/bin/
COPY --from=build /release/LICENSE /release/THIRD-PARTY-NOTICES.txt /usr/share/doc/errand/

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
VOLUME /data
ENV ERRAND_LISTEN=:7087 ERRAND_JOBS=/jobs
EXPOSE 7087
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s \
  CMD ["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", "http://127.0.0.1:7087/healthz"]
# tini reaps the processes that scripts leave behind.
ENTRYPOINT ["tini", "--", "errand"]
CMD ["serve"]
