.PHONY: cluster build dist docs test lint clean bench bench-sdks bench-sql sim model sql soak

build:
	CGO_ENABLED=0 go build -trimpath -o bin/amends ./cmd/amends

DIST = dist
VERSION = $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# Static archives, npm packages and wheels, and their SHA256SUMS. With SDKS=no it needs neither npm nor pip.
dist:
	.ci/dist "$(DIST)" "$(VERSION)" $(PLATFORMS)

test:
	go test ./...

# Rewrites the generated parts of docs/reference, and the SDKs' types of the API.
docs:
	go test ./internal/test/reference -count 1 -update
	go test ./internal/test/sdktest -run GeneratedTypes -count 1 -update

# .ci/run installs the pinned golangci-lint.
lint:
	go vet ./...
	golangci-lint run ./...

clean:
	rm -rf bin dist

# Five-step intents beside Restate, DBOS and Temporal. docs/reference/performance.md says what it needs.
# WITHOUT names the rows to leave out, as in `make bench WITHOUT=temporal`.
bench: build
	cd internal/test/bench && AMENDS_BIN=$(CURDIR)/bin/amends go run ./cmd/rounds -without "$(WITHOUT)"

# What one tool call costs from each SDK, beside DBOS.
bench-sdks: build
	AMENDS_BIN=$(CURDIR)/bin/amends internal/test/bench/run-peer.sh sdks

# A statement of many rows and its undo, and what the capture costs other clients.
bench-sql:
	go test ./internal/test/sqltest -run - -bench . -benchtime 1x -timeout 0

sim:
	go test ./internal/test/sim -run Histories -v -timeout 0 -histories 100000

model:
	go test ./internal/test/modeltest -v -timeout 0 -operations 20000 -servers 2

sql:
	go test ./internal/test/sqltest -run 'Generated|DoublesNothing' -v -timeout 0 -statements 2000 -every-point

soak:
	AMENDS_SOAK_KILLS=200 go test -p 1 ./internal/test/e2e ./internal/test/sdktest -run Soak -v -parallel 2 -timeout 0

# Three NATS servers and two Amends nodes on loopback, until Ctrl-C.
cluster: build
	CGO_ENABLED=0 go build -trimpath -o bin/nats-server github.com/nats-io/nats-server/v2
	examples/cluster/run.sh
