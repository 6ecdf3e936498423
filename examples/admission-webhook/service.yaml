apiVersion: v1
kind: Service
metadata:
  name: widgets
  annotations:
    certlet.io/serving-cert-secret: widgets-tls
spec:
  selector: {app: widgets}
  ports:
  - {port: 443, targetPort: 9443}
