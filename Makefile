GO ?= go
GOLANGCI_LINT ?= golangci-lint
# Where the local cluster keeps its programs: allot, in what Go calls the user's cache folder.
CACHE := $(if $(filter Darwin,$(shell uname)),$(HOME)/Library/Caches,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))/allot

# The tag of this commit, or else the chart's version and the commit.
VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || \
	echo v$$(sed -n 's/^version: //p' deploy/helm/allot/Chart.yaml)-$$(git describe --always --dirty 2>/dev/null || echo unknown))
STAMP = -X allot.sh/allot/internal/cli.release=$(VERSION)

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST_BUILD ?= CGO_ENABLED=0 $(GO) build -trimpath
TARGET ?= allot
IMAGE ?= $(TARGET):$(VERSION)
IMAGE_PLATFORMS ?= linux/amd64,linux/arm64
# The image's name follows this. For Buildah, it is 'buildah build --manifest'.
IMAGE_BUILD ?= docker build --tag

.PHONY: up quick test test-race test-node test-guest etcd install install-sandbox dist image lint generate bench

# Run a local cluster with simulated GPU nodes and Allot. Ctrl-C stops it.
# To start sooner, this build has nothing for debuggers, optimises only Allot and the standard library,
# and lets the compiler collect garbage only near 1 GiB. For anything else, use make install.
HASTY = -ldflags=-w -gcflags='all=-dwarf=false -N' -gcflags=std=-dwarf=false -gcflags=allot.sh/...=-dwarf=false
up:
	CGO_ENABLED=0 GOGC=off GOMEMLIMIT=1GiB $(GO) build $(HASTY) -o bin/allot ./cmd/allot
	bin/allot up $(ARGS)

# Run the tests that need no API server, browser or root.
quick:
	$(GO) test -short ./...

# Run every test that needs no root. Some start a real API server: see docs/local-cluster.md.
test: etcd
	$(GO) test ./...
	$(GO) test -tags nvml ./internal/nodeagent/...

# Run the race detector on the packages that share memory between goroutines. It needs cgo.
RACE_PACKAGES ?= ./internal/kube/... ./internal/scheduler/... ./internal/controller/... ./internal/server \
	./internal/inspect/web ./internal/inspect/why ./internal/localcluster ./internal/nodeagent/... ./internal/sandbox/... \
	./internal/topology/kube ./internal/topology/remote
test-race: etcd
	$(GO) test -race -tags nvml -timeout 20m $(ARGS) $(RACE_PACKAGES)

# Build etcd from its makers' module. The local cluster prefers it to the old ones that distributions carry.
etcd:
	$(GO) -C tools/etcd build -o $(CACHE)/built/etcd go.etcd.io/etcd/server/v3

# Run the tests that need root and a real container runtime: see docs/node-agent.md.
# The programs of a module in tools/ go in a folder named after its sums, so they are built once.
tools = $(CACHE)/$(1)-$(firstword $(shell cksum tools/$(1)/go.sum 2>/dev/null))
NODE_PACKAGES ?= ./internal/nodeagent/realnode ./internal/sandbox/service
E2B_CLIENT = $(CACHE)/e2b-$(firstword $(shell cksum tools/e2b/package-lock.json 2>/dev/null))
test-node: $(call tools,containerd) $(call tools,runsc) | etcd $(E2B_CLIENT)
	PATH="$$(printf '%s:' $^)$$PATH" ALLOT_TEST_E2B=$(E2B_CLIENT) $(GO) test -tags node -p 1 -count 1 -timeout 20m $(ARGS) $(NODE_PACKAGES)

# Run those tests in an emulated machine that has only cgroup v2. It is slow, so .ci/run leaves it out: see docs/tested.md.
test-guest: $(call tools,containerd) $(call tools,runsc) | etcd
	PATH="$$(printf '%s:' $^ $(CACHE)/built $(CACHE)/kubernetes-*/bin $(CACHE)/helm/bin)$$PATH" test/guest/run $(NODE_PACKAGES) -- $(ARGS)

$(CACHE)/containerd-%:
	CGO_ENABLED=0 $(GO) -C tools/containerd build -tags no_btrfs,no_devmapper,no_zfs -o $@.partial/ tool
	mv $@.partial $@

$(CACHE)/runsc-%:
	CGO_ENABLED=0 $(GO) -C tools/runsc build -o $@.partial/ gvisor.dev/gvisor/runsc
	mv $@.partial $@

$(CACHE)/e2b-%:
	mkdir -p $@.partial
	cp tools/e2b/package*.json $@.partial/
	cd $@.partial && npm ci --ignore-scripts --no-audit --no-fund
	mv $@.partial $@

# Put allot, and the allot-sandbox that `allot sandbox` runs, in GOBIN.
install:
	$(GO) install -ldflags '$(STAMP)' ./cmd/allot ./cmd/allot-sandbox

# Put all that a sandbox worker runs in GOBIN.
install-sandbox:
	CGO_ENABLED=0 $(GO) install -trimpath -ldflags '$(STAMP)' ./cmd/allot ./cmd/allot-sandbox ./cmd/allot-shim
	CGO_ENABLED=0 $(GO) -C tools/runsc install gvisor.dev/gvisor/runsc

# Write an archive for each of PLATFORMS, and their checksums, to dist/.
dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=allot-$(VERSION)-$$os-$$arch; \
		GOOS=$$os GOARCH=$$arch $(DIST_BUILD) -ldflags '-s -w $(STAMP)' -o dist/$$name/ ./cmd/allot ./cmd/allot-sandbox; \
		ln -s allot dist/$$name/kubectl-allot; \
		cp -R README.md CHANGELOG.md docs dist/$$name/; \
		cp -R deploy/helm/allot dist/$$name/chart; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz >SHA256SUMS

# TARGET=sandbox builds the image of the sandbox workers.
image:
	$(IMAGE_BUILD) $(IMAGE) --platform $(IMAGE_PLATFORMS) --file deploy/Dockerfile --target $(TARGET) --build-arg VERSION=$(VERSION) .

# golangci-lint's cache holds paths, so one that is shared would report another checkout's files.
lint:
	$(GO) vet ./...
	GOLANGCI_LINT_CACHE=$(CACHE)/lint-$(firstword $(shell pwd -P | cksum)) $(GOLANGCI_LINT) run --build-tags node,nvml ./...

# Rewrite the deep-copy code and the CRDs from the types in api/, and the messages of E2B's API from their definitions.
generate:
	$(GO) tool -modfile=tools/go.mod controller-gen paths=./api/... \
		object crd:allowDangerousTypes=true output:crd:dir=internal/kube/install/crds
	$(GO) -C tools build -o $(CACHE)/built/protogen ./protogen
	$(CACHE)/built/protogen internal/sandbox/e2b/envdpb/envd.proto

# Measure the engine, and then Allot beside kube-scheduler on a real API server. Run nothing else meanwhile.
bench: etcd
	$(GO) test -run '^$$' -bench . -benchmem ./internal/engine/... ./internal/topology/...
	$(GO) test -run '^$$' -bench Questions -benchtime 5x -timeout 1h ./internal/history/store
	$(GO) test -run '^$$' -bench UntidyWork -benchtime 3x ./internal/sim
	$(GO) test -run '^$$' -bench . -benchtime 1x -timeout 1h ./test/bench
