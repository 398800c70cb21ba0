{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecretName) }}
{{- range $tier := include "cart-replica.tiers" . | fromJsonArray }}
{{- $values := index $.Values $tier }}
{{- $selector := include "cart-replica.tier.selector" (list $ $tier) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "cart-replica.name" $ }}-{{ $tier }}
  labels: {{- $selector | nindent 4 }}
spec:
  {{- if eq $tier "pods" }}
  replicas: {{ $values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: {{ $values.maxSurge }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
      annotations:
        checksum/settings: {{ include "cart-replica.tier.settings" (list $ $tier) | sha256sum | quote }}
        {{- with $values.annotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # It serves for 3 s after SIGTERM and exits within 10 s, so it needs no preStop hook.
      terminationGracePeriodSeconds: 15
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- with $.Values.serviceAccountName }}
      serviceAccountName: {{ . | quote }}
      {{- end }}
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      containers:
        - name: cart-replica
          image: "{{ required "image.repository is required" $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [serve, --config, /etc/cart-replica/settings/{{ $tier }}.toml]
          ports:
            - { name: http, containerPort: 8080 }
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 5
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 2
            failureThreshold: 2
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Whole folders: a file that is mounted by its subPath is never updated.
          volumeMounts:
            - { name: settings, mountPath: /etc/cart-replica/settings, readOnly: true }
            - { name: secrets, mountPath: /etc/cart-replica/secrets, readOnly: true }
            {{- if $.Values.tlsSecretName }}
            - { name: tls, mountPath: /etc/cart-replica/tls, readOnly: true }
            {{- end }}
      volumes:
        - name: settings
          configMap:
            name: {{ include "cart-replica.name" $ }}
            items:
              - { key: {{ $tier }}.toml, path: {{ $tier }}.toml }
        - name: secrets
          secret:
            secretName: {{ required "secretName is required" $.Values.secretName | quote }}
            defaultMode: 0440
            {{- if eq $tier "followers" }}
            items:
              - { key: read-tokens, path: read-tokens }
              - { key: upstream-token, path: upstream-token }
            {{- end }}
        {{- with $.Values.tlsSecretName }}
        - name: tls
          secret: { secretName: {{ . | quote }}, defaultMode: 0440 }
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "cart-replica.name" $ }}-{{ $tier }}
  labels: {{- $selector | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
