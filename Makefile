.PHONY: build test lint clean

build:
	CGO_ENABLED=0 go build -trimpath -o bin/amends ./cmd/amends

test:
	go test ./...

# .ci/run installs the pinned golangci-lint.
lint:
	go vet ./...
	golangci-lint run ./...

clean:
	rm -rf bin
