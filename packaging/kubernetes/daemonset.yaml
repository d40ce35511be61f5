# commbpf on every node. docs/cluster.md gives the reason for each privilege.
apiVersion: v1
kind: Namespace
metadata:
  name: commbpf
  labels:
    # The baseline level allows neither hostPID nor these capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: commbpf
  namespace: commbpf
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: commbpf
  template:
    metadata:
      labels:
        app.kubernetes.io/name: commbpf
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9465"
        prometheus.io/path: /metrics
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
        - {key: amd.com/gpu, operator: Exists}
      containers:
        - name: commbpf
          # Replace this with where you pushed the image.
          image: localhost/commbpf
          args: [serve, --all, --listen, "0.0.0.0:9465"]
          env:
            - name: COMMBPF_HOST
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: metrics, containerPort: 9465}
          readinessProbe:
            httpGet: {path: /health, port: metrics}
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            # Kubernetes gives capabilities to no other user.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, SETUID, KILL]
            seccompProfile: {type: RuntimeDefault}
            # The runtime's own profile would hide the jobs that run under any other.
            appArmorProfile: {type: Unconfined}
