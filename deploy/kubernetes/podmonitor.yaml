# For the Prometheus Operator. Add the labels that your Prometheus's podMonitorSelector asks for.

apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tidprof
  namespace: tidprof
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: tidprof
  podMetricsEndpoints:
    - port: http
      # namespace, pod and container must stay those of what is profiled, and not be the agent's.
      honorLabels: true
      relabelings:
        - action: labeldrop
          regex: namespace|pod|container
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
