# Check: all three render PET_NPROC_PER_NODE=auto, as upstream does.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: npu}
spec:
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          containers:
          - {name: pytorch, image: x, command: [torchrun, train.py], resources: {limits: {huawei.com/Ascend910: 8, cpu: 96}}}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: npu-auto}
spec:
  nprocPerNode: auto
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          containers:
          - {name: pytorch, image: x, command: [torchrun, train.py], resources: {limits: {huawei.com/Ascend910: 8, cpu: 96}}}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: gaudi}
spec:
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          containers:
          - {name: pytorch, image: x, command: [torchrun, train.py], resources: {limits: {habana.ai/gaudi: 8}}}
