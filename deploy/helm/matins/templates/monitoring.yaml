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
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
