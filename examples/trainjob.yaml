# A TrainJob on the stock runtime torch-distributed: an all-reduce across two nodes.
#
#   oarlock run examples/trainjob.yaml
#   kubectl apply -f examples/trainjob.yaml
#
# On a cluster, the operator must have been asked to serve TrainJobs.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: trainjob
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    numNodes: 2
    image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
    command: [torchrun, /script/allreduce.py]
  runtimePatches:
    - manager: example.com/script
      trainingRuntimeSpec:
        template:
          spec:
            replicatedJobs:
              - name: node
                template:
                  spec:
                    template:
                      spec:
                        containers:
                          - name: node
                            volumeMounts:
                              - {name: script, mountPath: /script}
                        volumes:
                          - name: script
                            configMap: {name: trainjob-script}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trainjob-script
data:
  allreduce.py: |
    import time

    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()

    for step in range(5):
        total = torch.tensor(rank + 1)
        dist.all_reduce(total)
        assert total == world * (world + 1) // 2
        print(f"step {step} done", flush=True)
        time.sleep(0.2)
    print(f"RESULT rank={rank} world={world} sum={int(total)}")
    dist.destroy_process_group()
