# TLS on every connection, with private authorities, and monitoring.
image:
  repository: registry.example/cart-replica
secretName: cart-replica
tlsSecretName: cart-replica-tls
monitoring:
  enabled: true
pods:
  replicas: 3
  settings: |
    [postgres]
    url = "postgres://carts@db.example/carts?sslmode=verify-full&sslrootcert=/etc/cart-replica/secrets/postgres-ca.pem"
    pool_size = 6

    [kafka]
    brokers = "kafka-1.example:9093,kafka-2.example:9093"

    [kafka.properties]
    "security.protocol" = "SASL_SSL"
    "sasl.mechanism" = "SCRAM-SHA-512"
    "sasl.username" = "cart-replica"
    "sasl.password_file" = "/etc/cart-replica/secrets/kafka-password"
    "ssl.ca.location" = "/etc/cart-replica/secrets/kafka-ca.pem"

    [events]
    sum = ["total"]
