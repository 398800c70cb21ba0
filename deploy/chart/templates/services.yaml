{{- /* NAME takes the reads. NAME-pods takes POST /events, and is the followers' upstream. */}}
{{- $readers := ternary "followers" "pods" .Values.followers.enabled }}
{{- range $suffix, $tier := dict "" $readers "-pods" "pods" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "cart-replica.name" $ }}{{ $suffix }}
  labels: {{- include "cart-replica.release.selector" $ | nindent 4 }}
spec:
  selector: {{- include "cart-replica.tier.selector" (list $ $tier) | nindent 4 }}
  ports:
    {{- if $.Values.tlsSecretName }}
    - { name: https, port: 443, targetPort: http }
    {{- else }}
    - { name: http, port: 80, targetPort: http }
    {{- end }}
{{- end }}
