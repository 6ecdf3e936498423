apiVersion: v1
kind: ServiceAccount
metadata: {name: nginx}
---
apiVersion: v1
kind: Service
metadata: {name: nginx}
spec:
  selector: {app: nginx}
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: nginx}
data:
  nginx.conf: |
    daemon off;
    pid /tmp/nginx.pid;
    error_log stderr;
    events {}
    http {
      access_log off;
      client_body_temp_path /tmp/body;
      fastcgi_temp_path /tmp/fastcgi;
      proxy_temp_path /tmp/proxy;
      scgi_temp_path /tmp/scgi;
      uwsgi_temp_path /tmp/uwsgi;
      server {
        listen 8443 ssl;
        ssl_certificate /var/run/certlet/tls.crt;
        ssl_certificate_key /var/run/certlet/tls.key;
        ssl_client_certificate /var/run/certlet/ca.crt;
        ssl_verify_client on;
        # While the CA rotates, a client's chain also has a cross-certificate.
        ssl_verify_depth 4;
        return 200 "hello $ssl_client_s_dn\n";
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nginx}
spec:
  selector: {matchLabels: {app: nginx}}
  template:
    metadata:
      labels: {app: nginx}
      annotations:
        certlet.io/identity: "true"
        certlet.io/reload: SIGHUP
    spec:
      serviceAccountName: nginx
      securityContext:
        runAsUser: 101
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: nginx
        image: nginx:stable
        command: [nginx, -e, stderr, -c, /config/nginx.conf]
        readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 2}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: config, mountPath: /config}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - {name: config, configMap: {name: nginx}}
      - {name: tmp, emptyDir: {}}
