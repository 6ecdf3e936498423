apiVersion: audit.k8s.io/v1
kind: Policy
# A request has no status code yet when it is received.
omitStages: [RequestReceived]
rules:
  - level: None
    users: ["system:apiserver", "system:kube-controller-manager"]
  - level: Metadata
