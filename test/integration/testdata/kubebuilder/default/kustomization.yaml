# An overlay in the manner of a kubebuilder project, written for cert-manager.
namespace: team
namePrefix: widget-
resources: [../webhook, ../certmanager]
replacements:
- source: {kind: Service, name: webhook-service, fieldPath: metadata.name}
  targets:
  - select: {kind: Certificate, group: cert-manager.io, name: serving-cert}
    fieldPaths: [spec.dnsNames.0, spec.dnsNames.1]
    options: {delimiter: ., index: 0}
- source: {kind: Service, name: webhook-service, fieldPath: metadata.namespace}
  targets:
  - select: {kind: Certificate, group: cert-manager.io, name: serving-cert}
    fieldPaths: [spec.dnsNames.0, spec.dnsNames.1]
    options: {delimiter: ., index: 1}
- source: {kind: Certificate, group: cert-manager.io, name: serving-cert, fieldPath: metadata.namespace}
  targets:
  - select: {kind: ValidatingWebhookConfiguration}
    fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
    options: {delimiter: /, index: 0, create: true}
- source: {kind: Certificate, group: cert-manager.io, name: serving-cert, fieldPath: metadata.name}
  targets:
  - select: {kind: ValidatingWebhookConfiguration}
    fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
    options: {delimiter: /, index: 1, create: true}
