version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, lll, misspell, nilnesserr, unconvert, usestdlibvars, wastedassign]
  settings:
    lll: {line-length: 140}
    # Imports run down the layers of docs/architecture.md. Each rule denies those above it.
    depguard:
      rules:
        cli:
          files: ["**/internal/cli/**"]
          deny:
          - &app {pkg: github.com/certlet/certlet/cmd, desc: it is in a higher layer}
          - &controllers {pkg: github.com/certlet/certlet/pkg/controllers/, desc: only the command wires controllers together}
        controllers:
          files: ["**/pkg/controllers/*/**", "**/internal/controllers/**"]
          deny:
          - *app
          - *controllers
          - &cli {pkg: github.com/certlet/certlet/internal/cli, desc: it is in a higher layer}
        issuer:
          files: ["**/internal/issuer/**"]
          deny:
          - *app
          - *controllers
          - *cli
          - &shared {pkg: github.com/certlet/certlet/internal/controllers, desc: it is in a higher layer}
        storage:
          files: ["**/internal/storage/**"]
          deny:
          - *app
          - *controllers
          - *cli
          - *shared
          - &issuer {pkg: github.com/certlet/certlet/internal/issuer, desc: it is in a higher layer}
        api:
          files: ["**/internal/api/**"]
          deny:
          - *app
          - *controllers
          - *cli
          - *shared
          - *issuer
          - &storage {pkg: github.com/certlet/certlet/internal/storage, desc: it is in a higher layer}
        daemon:
          files: ["**/internal/daemon/**"]
          deny:
          - *app
          - *controllers
          - *cli
          - *shared
          - *issuer
          - *storage
          - {pkg: github.com/certlet/certlet/internal/api, desc: it is in a higher layer}
        frame:
          files: ["**/pkg/controllers/*.go", "**/pkg/informers/**", "**/pkg/rbac/**", "!**/pkg/controllers/*/**"]
          list-mode: lax
          allow:
          - github.com/certlet/certlet/internal/api/names
          - github.com/certlet/certlet/internal/daemon/observe
          - github.com/certlet/certlet/internal/daemon/standby
          - github.com/certlet/certlet/internal/diag
          - github.com/certlet/certlet/internal/multimap
          deny:
          - *app
          - *controllers
          - {pkg: github.com/certlet/certlet/internal, desc: it is in a higher layer}
        bottom:
          files: ["**/internal/pki/**", "**/internal/diag/**", "**/internal/dates/**", "**/internal/multimap/**", "**/internal/api/names/**",
            "**/internal/daemon/observe/**", "**/internal/daemon/standby/**"]
          list-mode: lax
          allow:
          - github.com/certlet/certlet/internal/api/names
          - github.com/certlet/certlet/internal/dates
          - github.com/certlet/certlet/internal/diag
          - github.com/certlet/certlet/internal/multimap
          deny:
          - {pkg: github.com/certlet/certlet, desc: it is in a higher layer}
        pki:
          files: ["**/internal/pki/**"]
          deny:
          - {pkg: k8s.io, desc: pki knows nothing of Kubernetes}
        agent:
          files: ["**/internal/agent/**", "**/cmd/certlet-agent/**"]
          list-mode: lax
          allow:
          - github.com/certlet/certlet/internal/agent
          - github.com/certlet/certlet/internal/api/signing
          deny:
          - {pkg: k8s.io, desc: the sidecar must stay small}
          - {pkg: github.com/certlet/certlet, desc: the sidecar must stay small}
        no-grpc:
          files: ["**/cmd/certlet/**", "**/internal/**", "**/pkg/**", "!**/internal/agent/**"]
          deny:
          - {pkg: google.golang.org/grpc, desc: only the sidecar links gRPC}
          - {pkg: github.com/certlet/certlet/internal/agent, desc: only the sidecar links gRPC}
        issuer-types:
          files: ["**/pkg/controllers/**", "**/internal/controllers/**", "**/cmd/**", "!**/pkg/controllers/orders/**", "!**/pkg/controllers/challenges/**", "!$test"]
          deny:
          - {pkg: github.com/certlet/certlet/internal/issuer/ca, desc: use the issuer interface}
          - {pkg: github.com/certlet/certlet/internal/issuer/selfsigned, desc: use the issuer interface}
          - {pkg: github.com/certlet/certlet/internal/issuer/acme, desc: use the issuer interface}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
