# The image of berth serve. From the repository's root:
#
#   docker build -f deploy/Dockerfile -t IMAGE .
FROM golang:1.26 AS build
WORKDIR /source
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ENV CGO_ENABLED=0
# The guests are what a workspace's Pod runs.
RUN go build -trimpath -ldflags=-s -o /out/berth ./cmd/berth && \
    for arch in amd64 arm64; do \
        GOARCH=$arch go build -trimpath -ldflags=-s -o /out/berth-guest-linux-$arch ./cmd/berth-guest || exit; \
    done

FROM debian:12-slim
RUN apt-get update && \
    apt-get install -y --no-install-recommends ca-certificates git git-lfs openssh-client tini && \
    rm -r /var/lib/apt/lists && \
    useradd --uid 65532 --user-group --create-home --home-dir /state berth
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
EXPOSE 7433
# Git leaves processes behind for the first one to reap.
ENTRYPOINT ["tini", "--", "berth"]
CMD ["serve"]
