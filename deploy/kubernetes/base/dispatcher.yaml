apiVersion: v1
kind: Service
metadata:
  name: feedline-dispatcher
spec:
  selector: {app.kubernetes.io/name: feedline-dispatcher}
  ports:
    - {name: grpc, port: 7460}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: feedline-dispatcher
spec:
  serviceName: feedline-dispatcher
  replicas: 1  # A cluster has one dispatcher. Streams go on through its restart.
  selector:
    matchLabels: {app.kubernetes.io/name: feedline-dispatcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: feedline-dispatcher}
    spec:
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
          args: [dispatcher]
          env:
            - {name: FEEDLINE_SECRETS, value: /etc/feedline}
            - {name: FEEDLINE_LISTEN, value: "0.0.0.0:7460"}
            - {name: FEEDLINE_STATE_DIR, value: /var/lib/feedline/state}
          ports:
            - {name: grpc, containerPort: 7460}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          volumeMounts:
            - {name: secrets, mountPath: /etc/feedline, readOnly: true}
            - {name: state, mountPath: /var/lib/feedline}
          # The kubelet's own gRPC probe does not speak TLS.
          startupProbe:
            exec: {command: [feedline, health, "127.0.0.1:7460", --alive]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          readinessProbe:
            exec: {command: [feedline, health, "127.0.0.1:7460"]}
            periodSeconds: 10
            timeoutSeconds: 10
          livenessProbe:
            exec: {command: [feedline, health, "127.0.0.1:7460", --alive]}
            periodSeconds: 30
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: secrets
          secret: {secretName: feedline-secrets, defaultMode: 288}  # 0440
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
