# CPU needs only the metrics server. For pipelines that wait on I/O, use ../prometheus.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: feedline-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: feedline-worker}
  minReplicas: 2
  maxReplicas: 32
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    scaleDown:
      # A pause for validation or a checkpoint should not cost the workers.
      stabilizationWindowSeconds: 300
      policies:
        - {type: Percent, value: 25, periodSeconds: 60}
