# Report: kubeflow/pytorch-operator#352
# Expect: Succeeded
# Check: with hostNetwork and no dnsPolicy, MASTER_ADDR resolves on both ranks.
#   The worker has another port only so that both fit on one node.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: hostnet
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          terminationGracePeriodSeconds: 2
          hostNetwork: true
          containers:
            - name: pytorch
              image: python:3.11-slim
              command: [python, -u, -c]
              args:
                - |
                  import os, socket
                  print(socket.gethostname(), "finds", os.environ["MASTER_ADDR"], "at", socket.gethostbyname(os.environ["MASTER_ADDR"]))
                  import time; time.sleep(3)
    Worker:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          terminationGracePeriodSeconds: 2
          hostNetwork: true
          containers:
            - name: pytorch
              image: python:3.11-slim
              command: [python, -u, -c]
              args:
                - |
                  import os, socket
                  print(socket.gethostname(), "finds", os.environ["MASTER_ADDR"], "at", socket.gethostbyname(os.environ["MASTER_ADDR"]))
                  import time; time.sleep(3)
              ports:
                - name: pytorchjob-port
                  containerPort: 23457
