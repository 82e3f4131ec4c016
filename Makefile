GO ?= go
GOLANGCI_LINT ?= golangci-lint

.PHONY: up test install lint generate bench

# Run a local cluster with simulated GPU nodes and Allot. Ctrl-C stops it.
up:
	$(GO) build -o bin/allot ./cmd/allot
	bin/allot up $(ARGS)

# Run every test. Some start a real API server: see docs/local-cluster.md.
test:
	$(GO) test ./...

# Put allot in GOBIN.
install:
	$(GO) install ./cmd/allot

lint:
	$(GO) vet ./...
	$(GOLANGCI_LINT) run ./...

# Rewrite the deep-copy code and the CRDs from the types in api/.
generate:
	$(GO) tool -modfile=tools/go.mod controller-gen paths=./api/... \
		object crd:allowDangerousTypes=true output:crd:dir=internal/install/crds

bench:
	$(GO) test -run '^$$' -bench . -benchmem ./internal/engine/...
