# Report: GoogleCloudPlatform/gcs-fuse-csi-driver#355
# Expect: Succeeded
# Check: under OnFailure the dead sidecar is restarted, alone or with its pod. At the least the
#   status names it.
# Upstream: v1.9 gives the pod restartPolicy OnFailure, so the kubelet restarts the sidecar.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: dead-sidecar
spec:
  runPolicy:
    backoffLimit: 3
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          terminationGracePeriodSeconds: 2
          volumes:
            - name: work
              emptyDir: {}
          containers:
            - name: pytorch
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - until [ -f "$WORK/served" ]; do sleep 1; done; echo TRAINED
              volumeMounts:
                - name: work
                  mountPath: /scratch
              env:
                - name: WORK
                  value: /scratch
            - name: data-proxy
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - |
                  if [ ! -f "$WORK/once" ] && [ "${OARLOCK_ATTEMPT:-0}" = 0 ]; then touch "$WORK/once"; sleep 2; exit 137; fi
                  touch "$WORK/served"; sleep 5
              volumeMounts:
                - name: work
                  mountPath: /scratch
              env:
                - name: WORK
                  value: /scratch
