{{/* What the values come to, as JSON: name, labels, the enabled controllers, whether one signs for callers, the Issuers' ServiceAccounts, the schedule, and args. */}}
{{- define "certlet.plan" -}}
  {{- /* --reuse-values hides the defaults of a newer chart, which would leave the pods with no security context. */ -}}
  {{- if not .Values.podDisruptionBudget -}}
    {{- fail "the default of podDisruptionBudget is missing; upgrade with --reset-then-reuse-values in place of --reuse-values. To have no budget, set podDisruptionBudget.enabled=false" -}}
  {{- end -}}

  {{- $name := .Values.name | default .Release.Name -}}
  {{- if not (regexMatch "^[a-z]([-a-z0-9]{0,54}[a-z0-9])?$" $name) -}}
    {{- fail (printf "%q cannot name certlet; set name to at most 56 lower-case letters, digits and '-', a letter first" $name) -}}
  {{- end -}}

  {{- $known := (.Files.Get "rules.yaml" | fromYaml).controllers -}}
  {{- $words := .Values.controllers | join "," | lower | nospace | splitList "," | compact -}}
  {{- range $words -}}
    {{- if not (or (eq . "*") (hasKey $known (trimPrefix "-" .))) -}}
      {{- fail (printf "controllers: there is no controller %q; choose from %s. For one of your own, use certlet manifests or certlet rbac" . (keys $known | sortAlpha | join ", ")) -}}
    {{- end -}}
  {{- end -}}
  {{- $enabled := list -}}
  {{- range $controller, $facts := $known -}}
    {{- $on := has $controller $words -}}
    {{- $off := has (print "-" $controller) $words -}}
    {{- if and $on $off -}}
      {{- fail (printf "controllers names both %s and -%s; remove one" $controller $controller) -}}
    {{- else if or $on (and $facts.default (has "*" $words) (not $off)) -}}
      {{- $enabled = append $enabled $controller -}}
    {{- end -}}
  {{- end -}}
  {{- if not $enabled -}}
    {{- fail "controllers enables nothing; name a controller, or add * for the default set" -}}
  {{- end -}}

  {{- $args := list -}}
  {{- if ne $name "certlet" }}{{ $args = append $args (print "--name=" $name) }}{{ end -}}
  {{- if ne (join "," $words) "*" }}{{ $args = append $args (print "--controllers=" (join "," $words)) }}{{ end -}}
  {{- if not .Values.leaderElect }}{{ $args = append $args "--leader-elect=false" }}{{ end -}}
  {{- if kindIs "bool" .Values.enableGatewayAPI }}{{ $args = append $args (printf "--enable-gateway-api=%t" .Values.enableGatewayAPI) }}{{ end -}}
  {{- if .Values.certManagerAnnotations }}{{ $args = append $args "--cert-manager-annotations=true" }}{{ end -}}
  {{- if .Values.certManagerCompat }}{{ $args = append $args "--cert-manager-compat=true" }}{{ end -}}
  {{- if .Values.routesCopyKeys }}{{ $args = append $args "--routes-copy-keys=true" }}{{ end -}}
  {{- with .Values.grantableRoles }}{{ $args = append $args (print "--grantable-roles=" (join "," .)) }}{{ end -}}
  {{- $accounts := .Values.issuerServiceAccounts | join "," | nospace | splitList "," | compact -}}
  {{- range $accounts -}}
    {{- if not (regexMatch "^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$" .) -}}
      {{- fail (printf "issuerServiceAccounts: %q is not the name of a ServiceAccount in this namespace" .) -}}
    {{- end -}}
  {{- end -}}
  {{- with $accounts }}{{ $args = append $args (print "--issuer-service-accounts=" (join "," .)) }}{{ end -}}
  {{- if .Values.issuerAmbientCredentials }}{{ $args = append $args "--issuer-ambient-credentials=true" }}{{ end -}}
  {{- with .Values.issuerAmbientSendTo }}{{ $args = append $args (print "--issuer-ambient-send-to=" (join "," .)) }}{{ end -}}
  {{- $schedule := regexFindAll "\\S+" (.Values.schedule | default "") -1 | join " " -}}
  {{- with $schedule }}{{ $args = concat $args (list "--once=true" (print "--schedule=" .)) }}{{ end -}}
  {{- $args = concat $args (.Values.extraArgs | default list) -}}

  {{- $labels := dict "app.kubernetes.io/name" "certlet" "app.kubernetes.io/instance" $name -}}
  {{- $signs := or (has "signer" $enabled) (has "identities" $enabled) -}}
  {{- dict "name" $name "labels" $labels "controllers" $enabled "signs" $signs "serviceAccounts" $accounts "schedule" $schedule "args" $args | toJson -}}
{{- end -}}

{{/* The command that prints the permissions for these values. */}}
{{- define "certlet.rbacCommand" -}}
  certlet rbac --namespace={{ .Release.Namespace }}
  {{- range (include "certlet.plan" . | fromJson).args }} {{ replace "'" "'\\''" . | squote }}{{ end }} | kubectl apply -f -
{{- end -}}
