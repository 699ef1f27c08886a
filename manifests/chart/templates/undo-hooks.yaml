{{- /*
Undoing a surge move, a deletion cost or a placeholder takes a right, so it has to happen before that right goes.
Takes the root context, the hook's name, and whether deletion costs go too.
*/}}
{{- define "evenkeel.undoJob" -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: evenkeel-undo-{{ .hook }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "evenkeel.labels" .root | nindent 4 }}
  annotations:
    helm.sh/hook: {{ .hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  # Inside Helm's five minutes, so that the Job's own failure is what gets reported.
  activeDeadlineSeconds: 270
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: evenkeel
        app.kubernetes.io/component: undo
      annotations:
        evenkeel/placement: "off"
        {{- with .root.Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "evenkeel.podBasics" .root | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: undo
          command: [evenkeel, undo{{ if not .costs }}, --moves-only{{ end }}]
          {{- include "evenkeel.containerBasics" .root | nindent 10 }}
{{- end }}
{{- $env := include "evenkeel.settings" . | fromYaml }}
{{- if include "evenkeel.undoes" $env }}
---
{{ include "evenkeel.undoJob" (dict "root" . "hook" "pre-delete" "costs" true) }}
{{- end }}

{{- /*
Only the running install can say what an upgrade turns off. Without a cluster, lookup finds nothing, which also keeps
the Job from tools that run pre-upgrade hooks before a first install, when its ServiceAccount does not exist yet.
*/}}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace "evenkeel" | default (lookup "apps/v1" "DaemonSet" .Release.Namespace "evenkeel") }}
{{- $before := dict "EVENKEEL_REBALANCE" "off" "EVENKEEL_SURGE" "off" "EVENKEEL_DELETION_COST" "off" }}
{{- range dig "spec" "template" "spec" "containers" list $running }}
  {{- range .env }}{{ $_ := set $before .name .value }}{{ end }}
{{- end }}
{{- $surgeEnds := and (include "evenkeel.surges" $before) (not (include "evenkeel.surges" $env)) }}
{{- $costsEnd := and (eq $before.EVENKEEL_DELETION_COST "on") (eq $env.EVENKEEL_DELETION_COST "off") }}
{{- $regrowEnds := and (include "evenkeel.regrows" $before) (not (include "evenkeel.regrows" $env)) }}
{{- if or $surgeEnds $costsEnd $regrowEnds }}
---
{{ include "evenkeel.undoJob" (dict "root" . "hook" "pre-upgrade" "costs" $costsEnd) }}
{{- end }}
