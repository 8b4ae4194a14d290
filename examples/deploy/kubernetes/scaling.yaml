# Needs KEDA. Its Kafka trigger would scale on ordinary lag, which one stuck record drives up for ever.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: orders
spec:
  scaleTargetRef:
    name: orders
  # With no member, nothing would report a backlog.
  minReplicaCount: 1
  # No more than the input has partitions.
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change is a rebalance.
        scaleUp: { stabilizationWindowSeconds: 60 }
        scaleDown: { stabilizationWindowSeconds: 600 }
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # Leaves out members that more members would not help, but would add to an outage's load.
        query: >-
          sum(
            wasmill_backlog{pipeline="orders"}
            unless ignoring (reason)
            wasmill_waiting_partitions{reason=~"paused|hold|output-away|too-few-replicas"} > 0
          )
        # Records for each member.
        threshold: "10000"
