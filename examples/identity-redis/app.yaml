apiVersion: v1
kind: ServiceAccount
metadata: {name: redis}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {app: redis}
  ports: [{port: 6379}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: redis}
data:
  redis.conf: |
    port 0
    tls-port 6379
    tls-cert-file /var/run/certlet/tls.crt
    tls-key-file /var/run/certlet/tls.key
    tls-ca-cert-file /var/run/certlet/ca.crt
    # Any pod with a certificate of this CA may connect, with no password.
    tls-auth-clients yes
    protected-mode no
    unixsocket /data/redis.sock
    dir /data
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis}
spec:
  selector: {matchLabels: {app: redis}}
  template:
    metadata:
      labels: {app: redis}
      annotations:
        certlet.io/identity: "true"
        certlet.io/reload: SIGHUP:reloader
    spec:
      serviceAccountName: redis
      securityContext:
        runAsUser: 999
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: redis
        image: redis:8
        command: [redis-server, /config/redis.conf]
        readinessProbe: {exec: {command: [redis-cli, -s, /data/redis.sock, ping]}, periodSeconds: 5, timeoutSeconds: 5}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: config, mountPath: /config}
        - {name: data, mountPath: /data}
      # Redis ignores SIGHUP. It reads all three files again when one of their settings is set, so this container turns the signal into that.
      - name: reloader
        image: redis:8
        command:
        - sh
        - -c
        - |
          trap 'redis-cli -s /data/redis.sock config set tls-cert-file /var/run/certlet/tls.crt' HUP
          trap exit TERM
          sleep infinity &
          while :; do wait; done
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: data, mountPath: /data}
      volumes:
      - {name: config, configMap: {name: redis}}
      - {name: data, emptyDir: {}}
