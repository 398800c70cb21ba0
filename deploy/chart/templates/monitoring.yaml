{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "cart-replica.release.selector" . | fromYaml) .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "cart-replica.name" . }}
  labels: {{ toJson $labels }}
spec:
  # Pods and followers are one job, as the dashboard and the alerts expect.
  selector:
    matchLabels: {{- include "cart-replica.release.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: 15s
      {{- with .Values.tlsSecretName }}
      scheme: https
      tlsConfig:
        serverName: {{ include "cart-replica.name" $ }}-pods.{{ $.Release.Namespace }}.svc
        ca:
          secret: { name: {{ . | quote }}, key: ca.crt }
      {{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "cart-replica.name" . }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
{{- end }}
