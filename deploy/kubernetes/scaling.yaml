# Each pod opens up to postgres.pool_size connections: keep maxReplicas + 1 times that below the server's limit.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: cart-replica
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: cart-replica }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cart-replica
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: cart-replica }
