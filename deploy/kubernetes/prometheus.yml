# For a Prometheus in the cluster that may list and watch pods. Merge it into your own file.

scrape_configs:
  - job_name: tidprof
    # namespace, pod and container must stay those of what is profiled, and not be the agent's.
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [tidprof]
    relabel_configs:
      - source_labels:
          - __meta_kubernetes_pod_label_app_kubernetes_io_name
          - __meta_kubernetes_pod_container_port_name
        regex: tidprof;http
        action: keep
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
