# Report: kubernetes/kubernetes#120182 (also Lightning-AI/pytorch-lightning#19916)
# Expect: Failed
# Check: the message says that master-0 was evicted for its emptyDir. TRAINED is never printed, so
#   Succeeded is never reported.
# Needs: a kubelet with local storage isolation.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: full-scratch
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          terminationGracePeriodSeconds: 30
          volumes:
            - name: work
              emptyDir:
                sizeLimit: 1Mi
          containers:
            - name: pytorch
              image: python:3.11-slim
              command: [python, -u, -c]
              args:
                - |
                  import os, signal, sys, time
                  signal.signal(signal.SIGTERM, lambda *_: (print("told to stop at step", step), sys.exit(0)))
                  step = 0
                  open(os.environ["WORK"] + "/big", "wb").write(os.urandom(8 << 20))
                  for step in range(600):
                      time.sleep(1)
                  print("TRAINED")
              volumeMounts:
                - name: work
                  mountPath: /scratch
              env:
                - name: WORK
                  value: /scratch
