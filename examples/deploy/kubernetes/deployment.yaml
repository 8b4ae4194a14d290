apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  # No replicas: scaling.yaml sets them.
  selector:
    matchLabels: { app: orders }
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  # Lets one rebalance end before the next begins.
  minReadySeconds: 10
  template:
    metadata:
      labels: { app: orders }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # A stop drains and commits within 25 s. Raise this with [processing] drain.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: wasmill
          # The Dockerfile's image, with wasmill.toml and the component copied to /pipeline.
          image: wasmill
          envFrom:
            # WASMILL_TOKEN, and the variables that the manifest names.
            - secretRef: { name: orders }
          ports:
            - { name: http, containerPort: 9464 }
          # It listens before it compiles, so a slow start needs no probe of its own.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 6
          # A broker or a service that is away leaves this at 200. The two minutes are for the
          # process's own watchdog to try first.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 15
            timeoutSeconds: 6
            failureThreshold: 8
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: cache, mountPath: /home/nonroot }
      volumes:
        - name: cache
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orders
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: orders }
