{{- define "matins.flower" -}}
ports:
  - {name: http, containerPort: {{ .port }}}
readinessProbe:
  httpGet: {path: /healthcheck, port: http}
  timeoutSeconds: 10
{{- end }}
{{- with .Values.flower }}
{{- if .enabled }}
{{- /* Named here, so that the pod does not start without a password. */}}
{{- $password := dict "secretKeyRef" (dict "name" $.Values.secret "key" "FLOWER_BASIC_AUTH") }}
{{- $flower := dict "root" $ "component" "flower" "port" .port "replicas" 1 "resources" .resources
      "args" (list "celery" "-A" "matins" "flower" (print "--port=" (int .port)))
      "env" (list (dict "name" "FLOWER_BASIC_AUTH" "valueFrom" $password))
      "container" (include "matins.flower" .) }}
{{ include "matins.deployment" $flower }}
---
{{ include "matins.service" $flower }}
{{- end }}
{{- end }}
