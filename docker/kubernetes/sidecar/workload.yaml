# An unmodified image, with a shipper beside it. Needs Kubernetes 1.29, for a sidecar that outlives the program.
apiVersion: batch/v1
kind: Job
metadata:
  name: traced-by-sidecar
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
          securityContext: { runAsUser: 7317, capabilities: { drop: [ALL] }, allowPrivilegeEscalation: false }
          volumeMounts:
            - { name: hook, mountPath: /launchtrace }
            - { name: spools, mountPath: /run/launchtrace }
        - name: ship
          image: launchtrace:0.1.0
          restartPolicy: Always
          args:
            - ship
            - --follow
            - --endpoint=http://launchtrace-central:7317
            - --token-file=/etc/launchtrace/token
            - --spool-dir=/run/launchtrace/spools
          env:
            # NVML for every GPU of the node. Without these, NVIDIA's GPUs are not sampled.
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
            - { name: NVIDIA_DRIVER_CAPABILITIES, value: utility }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            # To read and remove the spools of any user. Kubernetes gives capabilities only to root.
            runAsUser: 0
            capabilities: { drop: [ALL], add: [DAC_OVERRIDE, FOWNER] }
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: token, mountPath: /etc/launchtrace, readOnly: true }
            - { name: spools, mountPath: /run/launchtrace }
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
            - { name: spools, mountPath: /run/launchtrace }
      volumes:
        - { name: hook, emptyDir: {} }
        - { name: spools, emptyDir: { medium: Memory, sizeLimit: 256Mi } }
        - { name: token, secret: { secretName: launchtrace } }
