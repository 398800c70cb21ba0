image:
  # Required: where you have pushed the image that deploy/Dockerfile makes.
  repository: ""
  # The chart's appVersion, if it is empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: the name of a Secret that you make. It is mounted at /etc/cart-replica/secrets, and a change to it needs no restart.
#
#   postgres-password   for the user in `postgres.url`
#   read-tokens         one on each line
#   write-tokens        the same; it may be empty
#   upstream-token      one of the read tokens, for the followers
#
# The pods also get its other keys, for `pods.settings` to name: postgres-ca.pem, kafka-password and so on.
secretName: ""

# The name of a Secret with tls.crt, tls.key and ca.crt, as cert-manager makes them. Pods and followers then serve only HTTPS.
# The certificate must cover NAME-pods.NAMESPACE.svc, and whatever name your clients use.
tlsSecretName: ""

pods:
  # Each opens up to `postgres.pool_size` connections. More than the topic has partitions gain nothing.
  replicas: 2
  maxSurge: 1
  # Required: TOML, as in docs/settings.md. The chart adds `http.listen`, `[auth]`'s files and `postgres.password_file`.
  #
  #   settings: |
  #     [postgres]
  #     url = "postgres://carts@db.example/carts?sslmode=verify-full&sslrootcert=/etc/cart-replica/secrets/postgres-ca.pem"
  #     [kafka]
  #     brokers = "kafka:9092"
  settings: ""
  # Enough for about a million carts of 240 B; docs/performance.md has the sizing guide.
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 1Gi }
  annotations: {}
  nodeSelector: {}
  tolerations: []

followers:
  # Without them, the pods take the reads.
  enabled: true
  minReplicas: 2
  maxReplicas: 20
  # Of the CPU that each requests.
  targetCpuPercent: 70
  maxSurge: 25%
  # TOML. A follower takes nearly all from its upstream.
  settings: ""
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 1Gi }
  annotations: {}
  nodeSelector: {}
  tolerations: []

# An account of your own, as for a `kafka.token_command` that signs in by it.
serviceAccountName: ""

# A PodMonitor and a PrometheusRule. They need the Prometheus Operator.
monitoring:
  enabled: false
  # Those by which your Prometheus selects them.
  labels: {}
  # The rules cover every replica that Prometheus scrapes, so a second release should leave them out.
  rules: true
