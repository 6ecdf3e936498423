{{/* The template of certlet's pods, for the Deployment or the CronJob. */}}
{{- define "certlet.pod" -}}
{{- $plan := include "certlet.plan" . | fromJson -}}
{{- $extraContainers := include "certlet.extraContainers" . | fromJsonArray -}}
metadata:
  {{- /* Istio's sidecar would turn away the CA's requests, and would keep a Job from ending. */}}
  {{- $mesh := ternary (dict "sidecar.istio.io/inject" "false") (dict) (or (has "challenges" $plan.controllers) (ne $plan.schedule "")) }}
  labels: {{- merge (dict) $plan.labels (.Values.podLabels | default dict) $mesh | toYaml | nindent 4 }}
  {{- with .Values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ quote $plan.name }}
  {{- with .Values.podSecurityContext }}
  securityContext: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- with $value }}
  {{ $field }}: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  {{- with .Values.extraVolumes }}
  volumes: {{- toYaml . | nindent 2 }}
  {{- end }}
  containers:
  - {{ include "certlet.container" . | indent 4 | trim }}
  {{- if $plan.schedule }}
  restartPolicy: Never
  {{- with $extraContainers }}
  initContainers: {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- else }}
  {{- with $extraContainers }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- with .Values.topologySpreadConstraints }}
  topologySpreadConstraints:
  {{- range . }}
  {{- $selector := .labelSelector | default (dict "matchLabels" $plan.labels) }}
  - {{ set (deepCopy .) "labelSelector" $selector | toYaml | indent 4 | trim }}
  {{- end }}
  {{- end }}
  {{- end }}
{{- end -}}

{{/* certlet's own container. */}}
{{- define "certlet.container" -}}
{{- $plan := include "certlet.plan" . | fromJson -}}
name: certlet
image: {{ include "certlet.image" . | quote }}
{{- if and (kindIs "map" .Values.image) .Values.image.pullPolicy }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}
{{- with concat ($plan.args | default list) (include "certlet.leaseArgs" . | fromJsonArray) }}
args:
{{- /* The kubelet would take $(NAME) for a variable, and $$ for $. */}}
{{- range . }}
- {{ replace "$" "$$" . | quote }}
{{- end }}
{{- end }}
{{- with .Values.env }}
env: {{- toYaml . | nindent 0 }}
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
  {{- if $plan.schedule }}
  {{- /* An HTTP-01 challenge cannot reach the pod until it is ready. */}}
  periodSeconds: 2
  {{- end }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- with .Values.containerSecurityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.extraVolumeMounts }}
volumeMounts: {{- toYaml . | nindent 0 }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

{{/* The name of the image. The value is one string, or a repository and a tag. */}}
{{- define "certlet.image" -}}
  {{- $missing := "set image.repository, such as registry.example.com/certlet; make image builds an image" -}}
  {{- if kindIs "map" .Values.image -}}
    {{- $repository := required $missing .Values.image.repository -}}
    {{- if regexMatch "[:@][^/]*$" $repository -}}
      {{- fail (printf "image.repository: %q holds a tag or a digest; move that to image.tag" $repository) -}}
    {{- end -}}
    {{- printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) -}}
  {{- else -}}
    {{- required $missing .Values.image -}}
  {{- end -}}
{{- end -}}

{{/* The value extraContainers with its defaults, as JSON. */}}
{{- define "certlet.extraContainers" -}}
  {{- $plan := include "certlet.plan" . | fromJson -}}
  {{- $containers := list -}}
  {{- range .Values.extraContainers -}}
    {{- $container := deepCopy . -}}
    {{- if not (hasKey . "securityContext") }}{{ $_ := set $container "securityContext" $.Values.containerSecurityContext }}{{ end -}}
    {{- if $plan.schedule }}{{ $_ := set $container "restartPolicy" "Always" }}{{ end -}}
    {{- $containers = append $containers $container -}}
  {{- end -}}
  {{- toJson $containers -}}
{{- end -}}
