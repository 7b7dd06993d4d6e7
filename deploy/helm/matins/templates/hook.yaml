{{- $hook := dict "root" . "component" "apply" "restart" "Never" "resources" .Values.hook.resources
      "args" (list "sh" "-c" "matins migrate && matins apply")
      "env" (list (dict "name" "MATINS_OPERATOR" "value" (printf "helm, revision %d" .Release.Revision))) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "matins.metadata" $hook | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    # One that fails stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    {{- include "matins.pod" $hook | nindent 4 }}
