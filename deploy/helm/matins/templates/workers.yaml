{{- range $name, $lane := .Values.lanes }}
{{- if $lane }}
{{- $args := list "matins" "worker" (print "--lane=" $name) (print "--concurrency=" (int $lane.concurrency)) }}
{{- if $.Values.flower.enabled }}{{ $args = append $args "--task-events" }}{{ end }}
{{- $worker := dict "root" $ "component" (print "worker-" $name) "args" $args "resources" $lane.resources
      "replicas" $lane.replicas "scaled" $.Values.keda.enabled "container" (include "matins.liveness" $) }}
{{- /* After its last call, a run still has to be recorded and handed back. */}}
{{- $_ := set $worker "grace" (add $.Values.longestCallSeconds 30) }}
---
{{ include "matins.deployment" $worker }}
{{- if $.Values.keda.enabled }}
{{- if not $.Values.monitoring.enabled }}{{ fail "KEDA reads the metrics, so it needs `monitoring.enabled`." }}{{ end }}
{{- $series := printf "{namespace=%q, service=%q, lane=%q}" $.Release.Namespace
      (include "matins.name" (dict "root" $ "component" "console")) $name }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "matins.metadata" (dict "root" $ "component" $name) | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "matins.name" $worker }}
  minReplicaCount: {{ $lane.replicas }}
  maxReplicaCount: {{ max $lane.replicas ($lane.maxReplicas | default 10) }}
  triggers:
    # The runs in flight count too, or a lane that keeps up would be scaled down under them.
    - type: prometheus
      metadata:
        serverAddress: {{ required "KEDA needs `keda.prometheusUrl`." $.Values.keda.prometheusUrl | quote }}
        query: {{ printf "max(matins_queue_depth%s) + max(matins_lane_running%s)" $series $series | quote }}
        threshold: {{ int $lane.concurrency | quote }}
        ignoreNullValues: "false"
{{- end }}
{{- end }}
{{- end }}
