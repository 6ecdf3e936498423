# The tests and the release tools are modules of their own, so that their dependencies are not the product's.
MODULES := . test hack
# Everything is compiled as a release is. So the tests check what users get, and Kubernetes' libraries are compiled only once.
export CGO_ENABLED := 0
export GOFLAGS := $(strip $(shell go env GOFLAGS) -trimpath)
# make lint runs go vet, so go test need not analyse every dependency again.
go_test := go test -vet=off
release = cd hack && go run ./release -version='$(VERSION)' -platforms='$(PLATFORMS)' -image='$(IMAGE)' \
	$(if $(filter-out 0 false no,$(PUSH)),-push)

.PHONY: help build demo test test-unit race e2e lint bench soak simulate generate govulncheck image release
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/certlet
	go build -o bin/certlet ./cmd/certlet

demo: ## Show certlet on a real local control plane; KEEP=1 leaves it running for kubectl
	@echo "The first run downloads Kubernetes and builds etcd, which takes a few minutes."
	@cd hack && go build -o ../bin/demo ./demo
	@bin/demo $(if $(KEEP),-keep)

# The tests are short of CPU time, and the compiler, the control plane and kubectl spend much of theirs on collecting garbage.
test test-unit race: export GOGC ?= 300

test: test-unit ## Run the unit and integration tests; RUN=regexp picks some
	cd test && $(go_test) -count=1 -p 2 -parallel 6 -timeout 30m -run '$(RUN)' ./...
	cd hack && $(go_test) -run '$(RUN)' ./...

test-unit: ## Run the tests that need no control plane
	$(go_test) -run '$(RUN)' ./...

# Go 1.26's race detector crashes if two threads fire timers of one synctest bubble at once, hence -cpu 1. It still finds races, since
# it goes by the order that the code ensures and not by what happens to overlap. The scripts are left out, since they start
# hundreds of short processes on real time, which takes minutes under the detector.
race: ## Run those, and a short fault campaign, under the race detector
	CGO_ENABLED=1 $(go_test) -race -cpu 1 -skip '^TestScripts$$' -run '$(RUN)' ./...
	$(MAKE) soak FAULTS=30

e2e: ## Run the image as pods on a real local node; takes Linux and root; RUN=regexp picks some
	cd test && CERTLET_E2E=1 $(go_test) -count=1 -v -parallel 6 -timeout 30m -run '$(RUN)' ./e2e

lint: ## Run go vet and golangci-lint
	linter=$$(cd test && go run ./programs/which golangci-lint) && \
	for module in $(MODULES); do (cd $$module && go vet ./... && "$$linter" run) || exit; done

bench: ## Measure speed and memory; RUN=regexp picks some, CERT_MANAGER=path adds its controller
	cd test && $(go_test) -run '^$$' -bench '$(or $(RUN),.)' -benchtime 1x -timeout 2h ./bench

soak: ## Run the fault campaign under the race detector; FAULTS=n and SEED=n change it
	cd test && CERTLET_SOAK_FAULTS=$(or $(FAULTS),1000) CERTLET_SOAK_SEED=$(SEED) CERTLET_SOAK_RACE=1 $(go_test) -count=1 -v -timeout 2h ./soak

simulate: ## Run random histories against a model; HISTORIES=n SEED=n WORKERS=n KEEP_GOING=1, or STORY=file to replay one
	cd test/simulator && GOGC=$(or $(GOGC),400) $(go_test) -timeout 0 -histories=$(or $(HISTORIES),200) -seed=$(or $(SEED),$$(date +%s)) \
		-workers=$(or $(WORKERS),2) -time-limit=$(or $(TIME),0) -keep-going=$(or $(KEEP_GOING),0) -shrink='$(or $(SHRINK),.)' \
		-match='$(MATCH)' -save='$(abspath $(SAVE))' -story='$(abspath $(STORY))'

generate: ## Rewrite the generated files in manifests/ and docs/
	$(go_test) ./cmd/certlet/app -run Generated -update
	$(go_test) ./internal/api/records -run Generated -update
	cd test && $(go_test) ./integration -run Generated -update

govulncheck: ## Look for known vulnerabilities in the two programs; VULNDB=url names another database
	go run golang.org/x/vuln/cmd/govulncheck@v1.11.0 $(if $(VULNDB),-db='$(VULNDB)') -tags=grpcnotrace ./cmd/...

image: ## Build the image into dist/image; IMAGE=registry.example.com/certlet PUSH=1 pushes it instead
	@$(release) image

release: ## Build a release into dist; VERSION=v1.2.3, PLATFORMS=os/arch,..., IMAGE, PUSH=1 and KEY=cosign.key change it
	@$(release) -key='$(KEY)' release
