# Copy secrets.env.example to secrets.env and fill it in, set the image, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, scaling.yaml, service.yaml]
images:
  - { name: cart-replica, newName: registry.example/cart-replica, newTag: 0.1.0 }
# A change to either gives it a new name, which rolls the pods.
configMapGenerator:
  - { name: cart-replica, files: [cart-replica.toml] }
secretGenerator:
  - { name: cart-replica, envs: [secrets.env] }
