apiVersion: apps/v1
kind: Deployment
metadata:
  name: any  # The kustomization names the targets.
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7462"
    spec:
      containers:
        - name: feedline
          env:
            - {name: FEEDLINE_METRICS, value: "0.0.0.0:7462"}
          ports:
            - {name: metrics, containerPort: 7462}
