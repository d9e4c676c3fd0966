# An unmodified image, traced into its node's spool folder.
apiVersion: batch/v1
kind: Job
metadata:
  name: traced-by-daemonset
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { seccompProfile: { type: RuntimeDefault } }
      initContainers:
        - name: install
          image: launchtrace:0.1.0
          args: [install, /launchtrace, --spool-dir=/run/launchtrace/spools, --timing=sampled]
          # Root owns the node's folder, and the collector may not have shared it yet.
          securityContext: { runAsUser: 0, capabilities: { drop: [ALL] }, allowPrivilegeEscalation: false }
          volumeMounts:
            - { name: hook, mountPath: /launchtrace }
            - { name: spools, mountPath: /run/launchtrace/spools }
      containers:
        - name: main
          image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime
          command: [python, -c, "import torch; x = torch.eye(4096).cuda(); [(x @ x).sum().item() for _ in range(9999)]"]
          envFrom:
            - configMapRef: { name: launchtrace-hook }
          env:
            - { name: OTEL_SERVICE_NAME, value: example }
            - { name: OTEL_RESOURCE_ATTRIBUTES, value: k8s.container.name=main }
          resources:
            limits: { nvidia.com/gpu: 1 }
          securityContext: { runAsUser: 1000, capabilities: { drop: [ALL] }, allowPrivilegeEscalation: false }
          volumeMounts:
            - { name: hook, mountPath: /launchtrace, readOnly: true }
            - { name: spools, mountPath: /run/launchtrace/spools }
      volumes:
        - { name: hook, emptyDir: {} }
        - { name: spools, hostPath: { path: /run/launchtrace/spools, type: DirectoryOrCreate } }
