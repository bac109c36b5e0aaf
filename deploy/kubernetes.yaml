# Needs a Secret named pubtx with the variables that pubtx.toml names. The ledger must be PostgreSQL.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pubtx
spec:
  replicas: 2
  selector:
    matchLabels: { app: pubtx }
  template:
    metadata:
      labels: { app: pubtx }
    spec:
      # Covers shutdown_grace, so that a send in flight is recorded.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: pubtx
          image: pubtx:0.2.0
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: http, containerPort: 9464 }
          envFrom:
            - secretRef: { name: pubtx }
          volumeMounts:
            - { name: config, mountPath: /etc/pubtx, readOnly: true }
          startupProbe:
            grpc: { port: 50051 }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            grpc: { port: 50051 }
            periodSeconds: 2
          # Not gRPC health, which fails while the ledger is down: a restart then would drop the
          # answers that are waiting to be written.
          livenessProbe:
            tcpSocket: { port: grpc }
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - name: config
          configMap: { name: pubtx }
---
apiVersion: v1
kind: Service
metadata:
  name: pubtx
spec:
  selector: { app: pubtx }
  ports:
    - { name: grpc, port: 50051, appProtocol: kubernetes.io/h2c }
    - { name: http, port: 9464 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pubtx
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: pubtx }
