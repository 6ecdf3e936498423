apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: widgets
  annotations:
    certlet.io/inject-ca-from: team/widgets-tls
webhooks:
- name: widgets.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {name: widgets, namespace: team, path: /validate}
  rules:
  - apiGroups: [example.com]
    apiVersions: [v1]
    resources: [widgets]
    operations: [CREATE, UPDATE]
