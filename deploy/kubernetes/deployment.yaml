apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart-replica
spec:
  selector:
    matchLabels: { app: cart-replica }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app: cart-replica }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
    spec:
      # A pod serves for 3 s after SIGTERM and exits within 10 s, so it needs no preStop hook.
      terminationGracePeriodSeconds: 15
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: cart-replica }
      containers:
        - name: cart-replica
          image: cart-replica
          args: [serve, --config, /etc/cart-replica/cart-replica.toml]
          envFrom:
            - secretRef: { name: cart-replica }
          ports:
            - { name: http, containerPort: 8080 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            failureThreshold: 2
          # Enough for about a million carts of 240 B; docs/performance.md has the sizing guide.
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/cart-replica, readOnly: true }
      volumes:
        - name: settings
          configMap: { name: cart-replica }
