apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: feedline-worker
spec:
  metrics:
    - type: External
      external:
        metric: {name: feedline_workers_wanted}
        target: {type: AverageValue, averageValue: "1"}  # One replica for each that is wanted.
