{{- if include "evenkeel.isOn" .Values.namespaceOptIn }}
{{- if ne .Values.install "second-scheduler" }}
  {{- fail "namespaceOptIn is for install=second-scheduler: the cluster's own scheduler already gets every pod" }}
{{- end }}
{{- $served := .Capabilities.APIVersions }}
{{- $api := "admissionregistration.k8s.io/v1" }}
{{- if semverCompare "<1.36.0-0" .Capabilities.KubeVersion.Version }}
  {{- $api = "admissionregistration.k8s.io/v1beta1" }}
{{- end }}
{{- /* Helm knows kinds only when it talks to a cluster. */}}
{{- if and ($served.Has "apps/v1/Deployment") (not ($served.Has (print $api "/MutatingAdmissionPolicy"))) }}
  {{- fail "namespaceOptIn needs MutatingAdmissionPolicy, which this cluster does not serve. It is on from Kubernetes 1.36, and behind a feature gate in 1.34 and 1.35" }}
{{- end }}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: evenkeel-opt-in
  labels: {{- include "evenkeel.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  # Not the Deployment: once a policy is removed, the API server's view of a kind that only policies watch stays
  # frozen until it restarts (kubernetes/kubernetes#130887). It watches EndpointSlices for itself.
  paramKind: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - {key: evenkeel/schedule, operator: In, values: ["on"]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}}
  matchConditions:
    # A pod's scheduler cannot be changed later, so it gets ours only while ours is there to take it.
    - name: evenkeel-is-up
      expression: params.endpoints != null && params.endpoints.exists(e, e.conditions.serving && !e.conditions.terminating)
    - name: names-no-other-scheduler
      expression: object.spec.schedulerName == 'default-scheduler'
    - name: has-a-choice-of-node
      expression: >-
        !has(object.spec.nodeName) &&
        !(has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.kind == 'DaemonSet'))
    - name: has-not-opted-out
      expression: object.metadata.?annotations[?'evenkeel/placement'].orValue('') != 'off'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'replace', path: '/spec/schedulerName', value: '{{ .Values.scheduler.name }}'}]"
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: evenkeel-opt-in
  labels: {{- include "evenkeel.labels" . | nindent 4 }}
spec:
  policyName: evenkeel-opt-in
  paramRef:
    namespace: {{ quote .Release.Namespace }}
    selector:
      matchLabels: {kubernetes.io/service-name: evenkeel-metrics}
    parameterNotFoundAction: Allow
{{- end }}
