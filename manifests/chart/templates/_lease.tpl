{{/* The flags for a long Lease, as JSON, as certlet manifests adds them. There are none if extraArgs times the election. */}}
{{- define "certlet.leaseArgs" -}}
  {{- $timed := regexMatch "(^| )--leader-elect(ion)?-(lease-duration|renew-deadline|retry-period)" (join " " .Values.extraArgs) -}}
  {{- $long := list "--leader-elect-lease-duration=60s" "--leader-elect-renew-deadline=40s" "--leader-elect-retry-period=10s" -}}
  {{- ternary $long list (and .Values.leaderElect (not $timed)) | toJson -}}
{{- end -}}
