# A patch to the DaemonSet, for nodes where `commbpf doctor` finds no usable uprobe_multi.
spec:
  template:
    spec:
      containers:
        - name: commbpf
          securityContext:
            # Kubernetes holds that SYS_ADMIN implies this.
            allowPrivilegeEscalation: true
            capabilities:
              add: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, SETUID, KILL]
