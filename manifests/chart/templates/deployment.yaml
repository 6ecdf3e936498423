{{- $plan := include "certlet.plan" . | fromJson }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote $plan.name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $plan.labels | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- toYaml $plan.labels | nindent 6 }}
  strategy:
    {{- /* With no election, the old pod must be gone before the new one writes. */}}
    type: {{ ternary "RollingUpdate" "Recreate" .Values.leaderElect }}
  template:
    metadata:
      {{- /* A sidecar that requires mutual TLS would turn away the CA's requests. */}}
      {{- $mesh := ternary (dict "sidecar.istio.io/inject" "false") (dict) (has "challenges" $plan.controllers) }}
      labels: {{- merge (dict) $plan.labels (.Values.podLabels | default dict) $mesh | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote $plan.name }}
      {{- /* No runAsUser: the image names one, and OpenShift assigns its own. */}}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- toYaml $plan.labels | nindent 12 }}
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with $value }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
      - name: certlet
        image: {{ required "set image, such as registry.example.com/certlet:v1.0.0; make image builds one" .Values.image | quote }}
        {{- with concat ($plan.args | default list) (include "certlet.leaseArgs" . | fromJsonArray) }}
        args:
        {{- /* The kubelet would take $(NAME) for a variable, and $$ for $. */}}
        {{- range . }}
        - {{ replace "$" "$$" . | quote }}
        {{- end }}
        {{- end }}
        {{- with .Values.env }}
        env: {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: http, containerPort: 9402}
        {{- if has "challenges" $plan.controllers }}
        - {name: http01, containerPort: 8089}
        {{- end }}
        {{- if $plan.signs }}
        - {name: signer, containerPort: 9443}
        {{- /* Callers reach a pod until kube-proxy has learnt that it is stopping. */}}
        lifecycle:
          preStop: {sleep: {seconds: 5}}
        {{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
        readinessProbe:
          httpGet: {path: /readyz, port: http}
        resources: {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
