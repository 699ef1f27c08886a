{{- $monitoring := .Values.monitoring }}
{{- $labels := merge (dict) $monitoring.labels (include "evenkeel.labels" . | fromYaml) }}
{{- if include "evenkeel.isOn" $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: evenkeel
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  # Gives job="evenkeel", by which the alerts notice that no replica answers.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: evenkeel
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
{{- end }}
{{- if include "evenkeel.isOn" $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: evenkeel
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if include "evenkeel.isOn" $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: evenkeel-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "evenkeel.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  evenkeel.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
