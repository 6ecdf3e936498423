{{/* The Role's rules: those in rules.yaml that apply, merged into one for each resource and name. */}}
{{- define "certlet.rules" -}}
  {{- $plan := include "certlet.plan" . | fromJson -}}
  {{- $file := .Files.Get "rules.yaml" | fromYaml -}}
  {{- $switches := dict "cert-manager-compat" .Values.certManagerCompat "routes-copy-keys" .Values.routesCopyKeys "enable-gateway-api" (or (has "gateways" $plan.controllers) (has "listenersets" $plan.controllers)) -}}
  {{- if kindIs "bool" .Values.enableGatewayAPI }}{{ $_ := set $switches "enable-gateway-api" .Values.enableGatewayAPI }}{{ end -}}

  {{- $rules := ternary $file.leaderElection list .Values.leaderElect -}}
  {{- range $account := $plan.serviceAccounts -}}
    {{- range $resource, $verb := dict "serviceaccounts" "get" "serviceaccounts/token" "create" -}}
      {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list $resource) "resourceNames" (list $account) "verbs" (list $verb)) -}}
    {{- end -}}
  {{- end -}}
  {{- range $plan.controllers -}}
    {{- $controller := get $file.controllers . -}}
    {{- $rules = concat $rules $controller.rules -}}
    {{- range $flag, $more := $controller.withFlag -}}
      {{- if not (hasKey $switches $flag) }}{{ fail (printf "rules.yaml names --%s, for which the chart has no value" $flag) }}{{ end -}}
      {{- if get $switches $flag }}{{ $rules = concat $rules $more }}{{ end -}}
    {{- end -}}
    {{- range $flag, $more := $controller.withoutFlag -}}
      {{- if not (hasKey $switches $flag) }}{{ fail (printf "rules.yaml names --%s, for which the chart has no value" $flag) }}{{ end -}}
      {{- if not (get $switches $flag) }}{{ $rules = concat $rules $more }}{{ end -}}
    {{- end -}}
  {{- end -}}

  {{- $merged := dict -}}
  {{- range $rules -}}
    {{- $key := printf "%s %s %s" (first .apiGroups) (first .resources) (join "," .resourceNames) -}}
    {{- $earlier := get $merged $key | default (dict "verbs" list) -}}
    {{- $_ := set $merged $key (set . "verbs" (concat $earlier.verbs .verbs | uniq | sortAlpha)) -}}
  {{- end -}}
  {{- $sorted := list -}}
  {{- range $rule := $merged -}}
    {{- /* A right to every object makes the same right to a named one needless. */ -}}
    {{- if .resourceNames -}}
      {{- range dig (printf "%s %s " (first .apiGroups) (first .resources)) "verbs" list $merged -}}
        {{- $_ := set $rule "verbs" (without $rule.verbs .) -}}
      {{- end -}}
    {{- end -}}
    {{- if .verbs }}{{ $sorted = append $sorted . }}{{ end -}}
  {{- end -}}
  {{- toJson $sorted | replace $file.placeholder $plan.name | fromJsonArray | toYaml -}}
{{- end -}}

{{/* The roles that certlet must hold to grant them, as JSON, by the suffix of their binding's name. */}}
{{- define "certlet.heldRoles" -}}
  {{- $held := dict -}}
  {{- range .Values.grantableRoles | join "," | splitList "," | compact -}}
    {{- $kind := ternary "Role" "ClusterRole" (trim . | lower | hasPrefix "role/") -}}
    {{- $name := regexReplaceAll "^(?i)(cluster)?role/" (trim .) "" -}}
    {{- if not (regexMatch "^[^*/%]+$" $name) -}}
      {{- fail (printf "grantableRoles: %q is neither a ClusterRole, such as view, nor a Role, such as role/deployer" .) -}}
    {{- end -}}
    {{- $_ := set $held (printf ":holds:%s:%s" (lower $kind) $name) (dict "kind" $kind "name" $name) -}}
  {{- end -}}
  {{- toJson $held -}}
{{- end -}}
