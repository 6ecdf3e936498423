# The test harness is a module of its own, so that its dependencies are not the product's.
MODULES := . test
which = $(shell cd test && go run ./programs/which $(1))

.PHONY: help build demo test unit lint bench generate
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/certlet
	go build -o bin/certlet ./cmd/certlet

demo: ## Show certlet on a real local control plane; KEEP=1 leaves it running for kubectl
	@echo "The first run downloads Kubernetes and builds etcd, which takes a few minutes."
	@cd test && go build -o ../bin/demo ./demo
	@bin/demo $(if $(KEEP),-keep)

test: unit ## Run the unit and integration tests; RUN=regexp picks some
	cd test && go test -count=1 -p 1 -parallel 6 -timeout 30m -run '$(RUN)' ./...

unit: ## Run the unit tests alone
	go test -run '$(RUN)' ./...

lint: ## Run go vet and golangci-lint
	for module in $(MODULES); do (cd $$module && go vet ./... && $(call which,golangci-lint) run) || exit; done

bench: ## Measure speed and memory; RUN=regexp picks some benchmarks
	cd test && go test -run '^$$' -bench '$(or $(RUN),.)' -benchtime 1x -timeout 2h ./bench

generate: ## Rewrite the generated files in manifests/
	go test ./cmd/certlet/app -run Generated -update
