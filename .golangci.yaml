version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, lll, misspell, nilnesserr, unconvert, usestdlibvars, wastedassign]
  settings:
    lll: {line-length: 140}
    # Imports run down the layers of docs/architecture.md. Each rule denies those above it.
    depguard:
      rules:
        command:
          files: ["**/internal/command/**"]
          deny:
          - &app {pkg: github.com/certlet/certlet/cmd, desc: it is in a higher layer}
        replica:
          files: ["**/internal/replica/**"]
          deny:
          - *app
          - &command {pkg: github.com/certlet/certlet/internal/command, desc: it is in a higher layer}
          - &controllers {pkg: github.com/certlet/certlet/pkg/controllers/, desc: only internal/command lists the controllers}
        cli:
          files: ["**/internal/cli/**"]
          deny:
          - *app
          - *command
          - *controllers
          - &replica {pkg: github.com/certlet/certlet/internal/replica, desc: it is in a higher layer}
        controllers:
          files: ["**/pkg/controllers/*/**", "**/internal/builtin/**", "**/internal/derived/**", "**/internal/listener/**",
            "**/internal/kubelet/**", "**/internal/clusterdomain/**", "**/internal/pods/**", "**/internal/served/**"]
          deny:
          - *app
          - *command
          - *replica
          - *controllers
          - &cli {pkg: github.com/certlet/certlet/internal/cli, desc: it is in a higher layer}
        issuer:
          files: ["**/internal/issuer/**"]
          deny:
          - *app
          - *command
          - *replica
          - *controllers
          - *cli
          - &builtin {pkg: github.com/certlet/certlet/internal/builtin, desc: it is in a higher layer}
          - &derived {pkg: github.com/certlet/certlet/internal/derived, desc: it is in a higher layer}
          - &listener {pkg: github.com/certlet/certlet/internal/listener, desc: it is in a higher layer}
        trust:
          files: ["**/internal/trust/**"]
          deny:
          - *app
          - *command
          - *replica
          - *controllers
          - *cli
          - *builtin
          - *derived
          - *listener
          - &issuer {pkg: github.com/certlet/certlet/internal/issuer, desc: it is in a higher layer}
        storage:
          files: ["**/internal/storage/**"]
          deny:
          - *app
          - *command
          - *replica
          - *controllers
          - *cli
          - *builtin
          - *derived
          - *listener
          - *issuer
          - &trust {pkg: github.com/certlet/certlet/internal/trust, desc: it is in a higher layer}
        api:
          files: ["**/internal/api/**"]
          deny:
          - *app
          - *command
          - *replica
          - *controllers
          - *cli
          - *builtin
          - *derived
          - *listener
          - *issuer
          - *trust
          - &storage {pkg: github.com/certlet/certlet/internal/storage, desc: it is in a higher layer}
        daemon:
          files: ["**/internal/daemon/**"]
          deny:
          - *app
          - *command
          - *replica
          - *controllers
          - *cli
          - *builtin
          - *derived
          - *listener
          - *issuer
          - *trust
          - *storage
          - {pkg: github.com/certlet/certlet/internal/api, desc: it is in a higher layer}
        frame:
          files: ["**/pkg/controllers/*.go", "**/pkg/informers/**", "**/pkg/rbac/**", "!**/pkg/controllers/*/**"]
          list-mode: lax
          allow:
          - github.com/certlet/certlet/internal/api/names
          - github.com/certlet/certlet/internal/daemon/observe
          - github.com/certlet/certlet/internal/daemon/watches
          - github.com/certlet/certlet/internal/dates
          - github.com/certlet/certlet/internal/diag
          - github.com/certlet/certlet/internal/multimap
          deny:
          - *app
          - *controllers
          - {pkg: github.com/certlet/certlet/internal, desc: it is in a higher layer}
        bottom:
          files: ["**/internal/pki/**", "**/internal/diag/**", "**/internal/dates/**", "**/internal/multimap/**", "**/internal/api/names/**",
            "**/internal/daemon/observe/**", "**/internal/daemon/watches/**", "**/internal/retry/**", "**/internal/network/**"]
          list-mode: lax
          allow:
          - github.com/certlet/certlet/internal/daemon/observe
          - github.com/certlet/certlet/internal/retry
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
          files: ["**/internal/agent/**", "**/cmd/certlet-agent/**", "**/internal/api/signing/**", "**/internal/api/sidecar/**",
            "**/internal/handshake/**", "**/internal/dates/**", "**/internal/retry/**", "**/internal/network/**"]
          list-mode: lax
          allow:
          - github.com/certlet/certlet/internal/api/sidecar
          - github.com/certlet/certlet/internal/dates
          - github.com/certlet/certlet/internal/handshake
          - github.com/certlet/certlet/internal/agent
          - github.com/certlet/certlet/internal/network
          - github.com/certlet/certlet/internal/api/signing
          - github.com/certlet/certlet/internal/retry
          deny:
          - {pkg: k8s.io, desc: the sidecar must stay small}
          - {pkg: github.com/certlet/certlet, desc: the sidecar must stay small}
        fips:
          files: ["**/cmd/**", "**/internal/**", "**/pkg/**", "!**/internal/pki/jks.go", "!**/dns01/rfc2136.go", "!$test"]
          deny:
          - {pkg: crypto/sha1, desc: it panics in FIPS 140-only mode; see internal/pki/fips.go}
          - {pkg: crypto/md5, desc: it panics in FIPS 140-only mode; see internal/pki/fips.go}
        no-grpc:
          files: ["**/cmd/certlet/**", "**/internal/**", "**/pkg/**", "!**/internal/agent/**", "!**/internal/testing/**"]
          deny:
          - {pkg: google.golang.org/grpc, desc: only the sidecar links gRPC}
          - {pkg: github.com/certlet/certlet/internal/agent, desc: only the sidecar links gRPC}
        test-support:
          files: ["**/cmd/**", "**/internal/**", "**/pkg/**", "!**/internal/testing/**", "!$test"]
          deny:
          - {pkg: github.com/certlet/certlet/internal/testing, desc: the product knows nothing of its tests}
        simulator-model:
          files: ["**/test/simulator/model/**", "**/test/simulator/view/**", "**/test/simulator/history/**"]
          list-mode: lax
          allow:
          - github.com/certlet/certlet/test/simulator/history
          - github.com/certlet/certlet/test/simulator/model
          - github.com/certlet/certlet/test/simulator/view
          deny:
          - {pkg: github.com/certlet/certlet, desc: the model must share no code with what it judges}
        issuer-types:
          files: ["**/pkg/controllers/**", "**/internal/command/**", "**/internal/replica/**", "**/internal/listener/**", "**/cmd/**",
            "!**/pkg/controllers/orders/**", "!**/pkg/controllers/challenges/**", "!$test"]
          deny:
          - {pkg: github.com/certlet/certlet/internal/issuer/ca, desc: use the issuer interface}
          - {pkg: github.com/certlet/certlet/internal/issuer/selfsigned, desc: use the issuer interface}
          - {pkg: github.com/certlet/certlet/internal/issuer/acme, desc: use the issuer interface}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
