resources: [certificate.yaml]
configurations: [references.yaml]
