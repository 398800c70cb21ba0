apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "cart-replica.name" . }}
  labels: {{- include "cart-replica.release.selector" . | nindent 4 }}
data:
  {{- range $tier := include "cart-replica.tiers" . | fromJsonArray }}
  {{ $tier }}.toml: |
    {{- include "cart-replica.tier.settings" (list $ $tier) | nindent 4 }}
  {{- end }}
