{{- define "matins.console" -}}
ports:
  - {name: http, containerPort: {{ .port }}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 10
readinessProbe:
  httpGet: {path: /readyz, port: http}
  timeoutSeconds: 10
# Until the Service has stopped sending to it.
lifecycle:
  preStop:
    sleep: {seconds: 5}
{{- end }}
{{- $values := .Values.console }}
{{- $console := dict "root" . "component" "console" "port" $values.port "replicas" $values.replicas
      "args" (list "matins" "console" "--host=0.0.0.0" (print "--port=" (int $values.port)))
      "resources" $values.resources "container" (include "matins.console" $values) }}
{{ include "matins.deployment" $console }}
---
{{ include "matins.service" $console }}
{{- with .Values.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "matins.metadata" $console | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ .host | quote }}]
      {{- with .tlsSecret }}
      secretName: {{ . | quote }}
      {{- end }}
  rules:
    - host: {{ .host | quote }}
      http:
        paths:
          {{- range .paths }}
          - path: {{ . | quote }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "matins.name" $console }}
                port: {name: http}
          {{- end }}
{{- end }}
{{- end }}
