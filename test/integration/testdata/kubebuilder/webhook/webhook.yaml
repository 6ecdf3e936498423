apiVersion: v1
kind: Service
metadata: {name: webhook-service, namespace: system}
spec:
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: validating-webhook-configuration}
webhooks:
- name: widgets.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  # Not the Service, whose cluster IP leads off the test's machine. The test puts in its server's port.
  clientConfig: {url: "https://127.0.0.1:1"}
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: team}
  rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [podtemplates]}
