{{- with .Values.monitoring }}
{{- if .enabled }}
{{- $console := dict "root" $ "component" "console" "labels" .labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "matins.metadata" $console | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "matins.selector" $console | nindent 6 }}
  endpoints:
    - port: http
      interval: 15s
      # Or Prometheus would rename the label `job`.
      honorLabels: true
      authorization:
        credentials: {name: {{ .tokenSecret | quote }}, key: token}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "matins.metadata" (set $console "component" "alerts") | nindent 2 }}
spec:
  {{- /* Another installation's metrics must not hide the silence of this one. */}}
  {{- $own := printf "absent(matins_processes{namespace=%q})" $.Release.Namespace }}
  {{- $.Files.Get "files/alerts.yaml" | replace "absent(matins_processes)" $own | nindent 2 }}
{{- end }}
{{- end }}
