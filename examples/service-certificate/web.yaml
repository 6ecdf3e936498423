apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    certlet.io/serving-cert-secret: web-tls
spec:
  selector: {app: web}
  ports:
  - {port: 443, targetPort: 8443}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: web
        image: registry.example.com/web:v1
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tls, mountPath: /etc/tls}
        - {name: trust, mountPath: /etc/trust}
      volumes:
      - name: tls
        secret: {secretName: web-tls}
      - name: trust
        configMap: {name: certlet-ca-bundle}
