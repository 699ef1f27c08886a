{{- /* Without this, a busy API server queues our Leases behind the requests of every other workload. */}}
{{- $env := include "evenkeel.settings" . | fromYaml }}
{{- $elects := or (eq .Values.install "second-scheduler") (include "evenkeel.plans" $env) }}
{{- if and $elects (ne (include "evenkeel.text" .Values.flowSchema) "off") }}
{{- $namespaces := list .Release.Namespace }}
{{- with $env.EVENKEEL_SCHEDULER_LEASE }}{{ $namespaces = append $namespaces (dir .) }}{{ end }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: evenkeel-leader-election
  labels: {{- include "evenkeel.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  # As for the built-in workload-leader-election, which covers only the accounts of kube-system.
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: evenkeel, namespace: {{ quote .Release.Namespace }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: {{ uniq $namespaces | toJson }}
          verbs: [get, create, update]
{{- end }}
