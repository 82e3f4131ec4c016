# Build from the root of the repository: make image

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
# The node agent reaches NVML through cgo, and loads the library only when it runs.
RUN CGO_ENABLED=1 go build -tags nvml -trimpath \
    -ldflags "-s -w -X allot.sh/allot/internal/cli.release=$VERSION" -o /allot ./cmd/allot

# NVIDIA's runtime adds the driver's libraries and programs, which need glibc.
FROM gcr.io/distroless/base-debian12:nonroot
COPY --from=build /allot /usr/local/bin/allot
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/allot"]
