# feedline secrets deploy/kubernetes/base/secrets
# kubectl apply --kustomize deploy/kubernetes/base
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - dispatcher.yaml
  - worker.yaml
  - autoscaler.yaml

images:
  - name: feedline
    newName: registry.example/feedline  # Where you pushed what deploy/Dockerfile builds.
    newTag: "1"

secretGenerator:
  - name: feedline-secrets
    files: [secrets/token, secrets/ca.pem, secrets/server.pem, secrets/server.key]
    options:
      disableNameSuffixHash: true  # Trainers mount it by its name.
