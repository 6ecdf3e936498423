apiVersion: v1
kind: ServiceAccount
metadata: {name: java}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: java}
data:
  Get.java: |
    public class Get {
      public static void main(String[] args) throws Exception {
        java.net.URI.create(args[0]).toURL().openStream().transferTo(System.out);
      }
    }
---
apiVersion: batch/v1
kind: Job
metadata: {name: java}
spec:
  template:
    metadata:
      annotations:
        certlet.io/identity: "true"
        certlet.io/identity-formats: pkcs12
        # Java reads its stores once, so the identity must outlast the program.
        certlet.io/identity-duration: 8h
    spec:
      serviceAccountName: java
      restartPolicy: Never
      securityContext:
        runAsUser: 1000
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: java
        image: eclipse-temurin:21
        command:
        - java
        - -Djavax.net.ssl.keyStore=/var/run/certlet/keystore.p12
        - -Djavax.net.ssl.keyStorePassword=changeit
        - -Djavax.net.ssl.trustStore=/var/run/certlet/truststore.p12
        - -Djavax.net.ssl.trustStorePassword=changeit
        - /source/Get.java
        - https://nginx/
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: source, mountPath: /source}
      volumes:
      - {name: source, configMap: {name: java}}
