# The pod that record.sh fills in and starts. Its privileges are those of tidprof.yaml.

apiVersion: v1
kind: Pod
metadata:
  generateName: tidprof-once-
spec:
  nodeName: NODE
  hostPID: true
  automountServiceAccountToken: false
  restartPolicy: Never
  tolerations:
    - operator: Exists
  containers:
    - name: tidprof
      image: localhost/tidprof:0.2.0
      # It only waits, for an hour at most. The recording is started beside it.
      command: [/usr/lib/tidprof/libexec/tidprof, -Ic, "import time; time.sleep(3600)"]
      securityContext:
        runAsUser: 0
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
          add: [BPF, PERFMON, SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG]
        seccompProfile:
          type: RuntimeDefault
        appArmorProfile:
          type: Unconfined
        seLinuxOptions:
          type: spc_t
      resources:
        limits:
          memory: 1Gi
      volumeMounts:
        - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
  volumes:
    - name: cgroups
      hostPath: {path: /sys/fs/cgroup, type: Directory}
