nameReference:
- kind: Issuer
  group: cert-manager.io
  fieldSpecs:
  - {kind: Certificate, group: cert-manager.io, path: spec/issuerRef/name}
