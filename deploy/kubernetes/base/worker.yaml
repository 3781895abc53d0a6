# It needs no Service: each worker advertises its pod's address. The autoscaler sets the replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: feedline-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: feedline-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: feedline-worker}
    spec:
      terminationGracePeriodSeconds: 30  # On SIGTERM a worker drains, for up to 25.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: feedline
          image: feedline
          args: [worker]
          env:
            - {name: FEEDLINE_SECRETS, value: /etc/feedline}
            - {name: FEEDLINE_DISPATCHER, value: "feedline-dispatcher:7460"}
            - {name: FEEDLINE_LISTEN, value: "0.0.0.0:7461"}
            # With no limit on CPU, it would start an executor for each of the node's cores.
            - name: FEEDLINE_PROCESSES
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          ports:
            - {name: grpc, containerPort: 7461}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: secrets, mountPath: /etc/feedline, readOnly: true}
            - {name: spill, mountPath: /tmp}
          # The kubelet's own gRPC probe does not speak TLS.
          startupProbe:
            exec: {command: [feedline, health, "127.0.0.1:7461", --alive]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          readinessProbe:
            exec: {command: [feedline, health, "127.0.0.1:7461"]}
            periodSeconds: 10
            timeoutSeconds: 10
          livenessProbe:
            exec: {command: [feedline, health, "127.0.0.1:7461", --alive]}
            periodSeconds: 30
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: secrets
          secret: {secretName: feedline-secrets, defaultMode: 288}  # 0440
        - name: spill
          emptyDir: {}
---
# Workers leave a node one by one, so that others are there to take over their blocks.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: feedline-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: feedline-worker}
