apiVersion: v1
kind: Service
metadata:
  name: orders
  annotations:
    certlet.io/serving-cert-secret: orders-tls
spec:
  selector: {app: orders}
  ports:
  - {port: 443, targetPort: 8443}
