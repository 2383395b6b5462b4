# One agent on each node. docs/kubernetes.md has the steps, among them making the token's Secret.

apiVersion: v1
kind: Namespace
metadata:
  name: tidprof
  labels:
    # The other levels forbid hostPID and these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tidprof
  namespace: tidprof
data:
  # After a change: kubectl -n tidprof rollout restart daemonset tidprof
  tidprof.toml: |
    listen = "0.0.0.0:9947"
    cpu_budget = "5%"

    [auth]
    token_file = "/run/secrets/tidprof/token"

    [history]
    directory = "/var/lib/tidprof"

    # A node's containers share these.
    [metrics]
    max_processes = 100
    max_threads = 200
    max_functions = 300

    [targets.pods]
    pod = "*"

    # [targets.web]
    # pod = "shop/web-*"
    # container = "app"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tidprof
  namespace: tidprof
  labels:
    app.kubernetes.io/name: tidprof
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tidprof
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tidprof
    spec:
      # To see the other pods' processes, and the node's files that name the pods.
      hostPID: true
      # It never talks to the API server.
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: tidprof
          image: localhost/tidprof:0.2.0
          args: [serve, --config, /etc/tidprof/tidprof.toml]
          ports:
            - name: http
              containerPort: 9947
          securityContext:
            # Kubernetes gives capabilities to no other user.
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # docs/operations.md says why each is needed. The agent gives up PERFMON and SYS_ADMIN
              # once it samples. Leave SYS_ADMIN out where kernel.perf_event_paranoid is 2 or less.
              add: [BPF, PERFMON, SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG]
            seccompProfile:
              type: RuntimeDefault
            # The default profile and label forbid a look at any process outside the containers.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
            # cpu_budget holds the sampling down. The rest is for the children that render pages.
            limits:
              cpu: "1"
              memory: 1Gi
          # /healthz answers only while the sampling loop turns.
          startupProbe:
            httpGet: &health {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: *health
            timeoutSeconds: 5
          livenessProbe:
            httpGet: *health
            periodSeconds: 20
            timeoutSeconds: 10
          volumeMounts:
            - {name: config, mountPath: /etc/tidprof, readOnly: true}
            - {name: token, mountPath: /run/secrets/tidprof, readOnly: true}
            - {name: history, mountPath: /var/lib/tidprof}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
      volumes:
        - name: config
          configMap: {name: tidprof}
        - name: token
          secret: {secretName: tidprof-token, defaultMode: 256}
        # Not /var/lib/tidprof, which is the package's.
        - name: history
          hostPath: {path: /var/lib/tidprof-history, type: DirectoryOrCreate}
        # A pod cannot ask for the host's cgroup namespace, and this does as well.
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
