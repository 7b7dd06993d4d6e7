{{/* Each of these takes a dict with `root` and `component`. */}}

{{/* Short enough that the longest lane's name still fits in KEDA's 54 characters. */}}
{{- define "matins.name" -}}
{{ .root.Release.Name | trunc 23 | trimSuffix "-" }}-{{ .component }}
{{- end }}

{{- define "matins.selector" -}}
app.kubernetes.io/name: matins
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "matins.metadata" -}}
name: {{ include "matins.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "matins.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  {{- with .labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* Also takes `args` and `resources`, and perhaps `grace`, `env`, `container` and `restart`. */}}
{{- define "matins.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- include "matins.selector" . | nindent 4 }}
  annotations: {{ toJson $values.podAnnotations }}
spec:
  restartPolicy: {{ .restart | default "Always" }}
  terminationGracePeriodSeconds: {{ .grace | default 30 }}
  {{- with $values.serviceAccountName }}
  serviceAccountName: {{ . | quote }}
  {{- else }}
  automountServiceAccountToken: false
  {{- end }}
  # Or a Service named matins-console would set MATINS_CONSOLE_PORT and its like.
  enableServiceLinks: false
  imagePullSecrets: {{ toJson $values.imagePullSecrets }}
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations: {{ toJson $values.tolerations }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "matins.selector" . | nindent 10 }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    seccompProfile: {type: RuntimeDefault}
  volumes: {{ prepend $values.volumes (dict "name" "tmp" "emptyDir" dict) | toJson }}
  containers:
    - name: matins
      image: {{ required "Set `image` to an image of Matins with your workspace in it." $values.image | quote }}
      args: {{ toJson .args }}
      envFrom:
        - secretRef: {name: {{ $values.secret | quote }}}
      {{- $env := deepCopy $values.env }}
      {{- with $values.console.url | default (and $values.ingress.host (print "https://" $values.ingress.host)) }}
      {{- $_ := set $env "MATINS_CONSOLE_URL" . }}
      {{- end }}
      {{- $variables := .env | default list }}
      {{- range $name, $value := $env }}
      {{- /* Helm reads 1000000 as a float, and would write it as 1e+06. */}}
      {{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
      {{- $variables = append $variables (dict "name" $name "value" $text) }}
      {{- end }}
      env: {{ toJson $variables }}
      resources: {{ toJson (.resources | default dict) }}
      volumeMounts: {{ prepend $values.volumeMounts (dict "name" "tmp" "mountPath" "/tmp") | toJson }}
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      {{- with .container }}{{ nindent 6 . }}{{ end }}
{{- end }}

{{/* As "matins.pod", with `replicas` unless KEDA sets that. */}}
{{- define "matins.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "matins.metadata" . | nindent 2 }}
spec:
  {{- if not .scaled }}
  replicas: {{ .replicas }}
  {{- end }}
  minReadySeconds: 10
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "matins.selector" . | nindent 6 }}
  template:
    {{- include "matins.pod" . | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "matins.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "matins.selector" . | nindent 6 }}
{{- end }}

{{/* Takes `port`. */}}
{{- define "matins.service" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "matins.metadata" . | nindent 2 }}
spec:
  ports:
    - {name: http, port: {{ .port }}, targetPort: http}
  selector:
    {{- include "matins.selector" . | nindent 4 }}
{{- end }}

{{/* A worker or a beat touches this file while all its loops go round, even through an outage. */}}
{{- define "matins.liveness" -}}
{{- $probe := list "sh" "-c" "find \"$MATINS_PULSE_FILE\" -mmin -3 | grep -q ." | toJson -}}
startupProbe:
  exec: {command: {{ $probe }}}
  periodSeconds: 2
  timeoutSeconds: 10
  failureThreshold: 60
livenessProbe:
  exec: {command: {{ $probe }}}
  periodSeconds: 30
  timeoutSeconds: 10
  failureThreshold: 2
{{- end }}
