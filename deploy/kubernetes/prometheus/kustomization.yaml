# Turns metrics on, and scales workers on feedline_workers_wanted. It needs a Prometheus that
# scrapes annotated pods, and an adapter that offers that metric as an external one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../base

patches:
  - path: metrics.yaml
    target: {kind: Deployment|StatefulSet}
  - path: autoscaler.yaml
