# A Volcano Job whose `pytorch` plugin joins three ranks for an all-reduce.
#
#   oarlock run examples/volcano-pytorch.yaml
#   kubectl apply -f examples/volcano-pytorch.yaml
#
# On a cluster, the operator must have been asked to serve Volcano Jobs.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: volcano
spec:
  plugins:
    pytorch: [--master=master, --worker=worker]
    svc: []
  tasks:
    - name: master
      replicas: 1
      template: &pod
        spec:
          restartPolicy: Never
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
              command: [python, /script/allreduce.py]
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - name: script
              configMap: {name: volcano-script}
    - name: worker
      replicas: 2
      template: *pod
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: volcano-script
data:
  allreduce.py: |
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()

    total = torch.tensor(rank + 1)
    dist.all_reduce(total)
    assert total == world * (world + 1) // 2
    print(f"RESULT rank={rank} world={world} sum={int(total)}")
    dist.destroy_process_group()
