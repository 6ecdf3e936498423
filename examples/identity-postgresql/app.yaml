apiVersion: v1
kind: ServiceAccount
metadata: {name: postgresql}
---
apiVersion: v1
kind: Service
metadata: {name: postgresql}
spec:
  selector: {app: postgresql}
  ports: [{port: 5432}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: postgresql}
data:
  postgresql.conf: |
    listen_addresses = '*'
    unix_socket_directories = ''
    hba_file = '/config/pg_hba.conf'
    ssl = on
    ssl_cert_file = '/var/run/certlet/tls.crt'
    ssl_key_file = '/var/run/certlet/tls.key'
    ssl_ca_file = '/var/run/certlet/ca.crt'
  # A pod logs in as the role that has the name of its ServiceAccount.
  pg_hba.conf: |
    hostssl all client all cert
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: postgresql}
spec:
  selector: {matchLabels: {app: postgresql}}
  template:
    metadata:
      labels: {app: postgresql}
      annotations:
        certlet.io/identity: "true"
        certlet.io/reload: SIGHUP
    spec:
      serviceAccountName: postgresql
      securityContext:
        runAsUser: 999
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
      - name: initdb
        image: postgres:17
        command:
        - sh
        - -ec
        - |
          [ -e /data/pg/PG_VERSION ] && exit
          initdb --username=postgres --locale=C --encoding=UTF8 /data/pg
          echo 'CREATE ROLE client LOGIN' | postgres --single -D /data/pg postgres
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: data, mountPath: /data}
      containers:
      - name: postgresql
        image: postgres:17
        command: [postgres, -D, /data/pg, --config-file=/config/postgresql.conf]
        readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 2}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: config, mountPath: /config}
        - {name: data, mountPath: /data}
      volumes:
      - {name: config, configMap: {name: postgresql}}
      # For data that must last, use a PersistentVolumeClaim.
      - {name: data, emptyDir: {}}
