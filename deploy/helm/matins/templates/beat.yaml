{{ include "matins.deployment" (dict "root" . "component" "beat" "args" (list "matins" "beat")
     "replicas" .Values.beat.replicas "resources" .Values.beat.resources
     "container" (include "matins.liveness" .)) }}
