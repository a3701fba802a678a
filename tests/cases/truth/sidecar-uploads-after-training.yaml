# Report: kubeflow/trainer#536 (a reply asks that collectors finish before clean-up)
# Expect: Succeeded
# Check: the container upload prints UPLOADED: a sidecar that ends by itself gets a bounded time to
#   do so.
# Upstream: v1.9 waits for the pod's phase, so for both containers.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: uploader
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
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
                - sleep 3; echo weights > "$WORK/model"
              volumeMounts:
                - name: work
                  mountPath: /scratch
              env:
                - name: WORK
                  value: /scratch
            - name: upload
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - |
                  until [ -f "$WORK/model" ]; do sleep 1; done
                  echo uploading; sleep 6; echo UPLOADED
              volumeMounts:
                - name: work
                  mountPath: /scratch
              env:
                - name: WORK
                  value: /scratch
