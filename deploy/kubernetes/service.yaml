apiVersion: v1
kind: Service
metadata:
  name: cart-replica
spec:
  selector: { app: cart-replica }
  ports:
    - { name: http, port: 80, targetPort: http }
