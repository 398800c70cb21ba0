{{- if .Values.followers.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "cart-replica.name" . }}-followers
  labels: {{- include "cart-replica.release.selector" . | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "cart-replica.name" . }}-followers }
  minReplicas: {{ .Values.followers.minReplicas }}
  maxReplicas: {{ .Values.followers.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .Values.followers.targetCpuPercent }} }
{{- end }}
