# The least that an install needs.
image:
  repository: registry.example/cart-replica
secretName: cart-replica
pods:
  settings: |
    [postgres]
    url = "postgres://carts@postgres/carts"

    [kafka]
    brokers = "kafka:9092"
