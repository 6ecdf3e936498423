{{- /* Renders nothing. It stops an installation whose Role or ports would not match its flags. */ -}}
{{- $plan := include "certlet.plan" . | fromJson -}}
{{- $known := (.Files.Get "rules.yaml" | fromYaml).controllers -}}
{{- $remedy := printf "Set rbac.create=false, and have the permissions applied with:\n  %s" (include "certlet.rbacCommand" .) -}}

{{- if and (not .Values.leaderElect) (not $plan.schedule) (gt (int .Values.replicas) 1) -}}
  {{- fail "without leaderElect every replica would write; set replicas=1" -}}
{{- end -}}

{{- if $plan.schedule -}}
  {{- if not (regexMatch "^(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|[^ =@]+( [^ =]+){4})$" $plan.schedule) -}}
    {{- fail (printf "schedule: %q is not a minute, hour, day, month and weekday, such as \"17 */6 * * *\", or @daily" $plan.schedule) -}}
  {{- else if $plan.signs -}}
    {{- fail "signer and identities answer callers at any time, so they cannot run on a schedule; remove schedule" -}}
  {{- else if gt (len $plan.name) 52 -}}
    {{- fail "the name of a CronJob holds at most 52 characters; set a shorter name" -}}
  {{- else if or .Values.podMonitor.enabled .Values.prometheusRule.enabled -}}
    {{- fail "with a schedule nothing serves metrics between runs; turn off podMonitor and prometheusRule, and alert on failed Jobs" -}}
  {{- end -}}
{{- end -}}

{{- range $plan.controllers -}}
  {{- if and $.Values.rbac.create (get $known .).clusterGrant -}}
    {{- fail (printf "%s takes a cluster admin's grant, which this chart does not make. %s" . $remedy) -}}
  {{- end -}}
{{- end -}}

{{- $valueFor := dict "name" "name" "controllers" "controllers" "leader-elect" "leaderElect" "enable-gateway-api" "enableGatewayAPI" "cert-manager-compat" "certManagerCompat" "routes-copy-keys" "routesCopyKeys" "grantable-roles" "grantableRoles" "issuer-service-accounts" "issuerServiceAccounts" -}}
{{- range .Values.extraArgs -}}
  {{- $flag := splitList "=" . | first | trimPrefix "--" -}}
  {{- if not (regexMatch "^--[a-z][-a-z0-9]*(=|$)" .) -}}
    {{- fail (printf "extraArgs: write %q as --flag=value" .) -}}
  {{- else if hasKey $valueFor $flag -}}
    {{- fail (printf "extraArgs: set the value %s instead of --%s, so that the chart can follow it as certlet rbac does" (get $valueFor $flag) $flag) -}}
  {{- else if has $flag (list "namespace" "http-address" "http01-address" "signer-address") -}}
    {{- fail (printf "extraArgs: the chart settles --%s; remove it, or use certlet manifests" $flag) -}}
  {{- else if has $flag (list "once" "schedule") -}}
    {{- fail (printf "extraArgs: remove --%s. For a CronJob set the value schedule, and for one Job use certlet manifests --once" $flag) -}}
  {{- else if and (eq $flag "once-timeout") (not $plan.schedule) -}}
    {{- fail "extraArgs: --once-timeout is for a CronJob; set the value schedule, or remove the flag" -}}
  {{- else if and $.Values.rbac.create (has $flag (list "dns01-webhook-groups" "leader-elect-resource-name")) -}}
    {{- fail (printf "--%s takes permissions that this chart does not grant. %s" $flag $remedy) -}}
  {{- end -}}
{{- end -}}
