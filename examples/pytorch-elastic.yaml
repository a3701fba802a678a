# Elastic torchrun: the job goes on with any two to four workers.
#
#   oarlock run examples/pytorch-elastic.yaml
#   kubectl apply -f examples/pytorch-elastic.yaml
#
# Kill worker 1 or 2, or add one, and watch the world size change:
#
#   kubectl scale pytorchjob/elastic --replicas 4
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: elastic
spec:
  nprocPerNode: "1"
  elasticPolicy:
    minReplicas: 2
    maxReplicas: 4
    maxRestarts: 10
    rdzvBackend: c10d
    rdzvConf:
      - {key: last_call_timeout, value: "5"}
  pytorchReplicaSpecs:
    Worker:
      replicas: 3
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
              command: [torchrun, /script/train.py]
              env:
                - {name: STEPS, value: "50"}
                - {name: PROGRESS, value: /progress/step}
              volumeMounts:
                - {name: script, mountPath: /script}
                - {name: progress, mountPath: /progress}
          volumes:
            - name: script
              configMap: {name: elastic-script}
            - name: progress
              emptyDir: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: elastic-script
data:
  train.py: |
    import os
    import time
    from pathlib import Path

    import torch
    import torch.distributed as dist

    STEPS = int(os.environ["STEPS"])
    STEP_SECONDS = float(os.environ.get("STEP_SECONDS", 0.2))
    PROGRESS = Path(os.environ["PROGRESS"])

    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    print(f"rank {rank} of {world}, pid {os.getpid()}, torchrun {os.getppid()}")

    # torchrun starts this script anew when a worker comes or goes. Go on from the furthest step.
    first = torch.tensor(int(PROGRESS.read_text()) if PROGRESS.exists() else 1)
    dist.all_reduce(first, dist.ReduceOp.MAX)

    for step in range(int(first), STEPS + 1):
        total = torch.tensor(rank + 1)
        dist.all_reduce(total)
        assert total == world * (world + 1) // 2
        PROGRESS.with_suffix(".new").write_text(str(step))
        PROGRESS.with_suffix(".new").replace(PROGRESS)
        if step % 5 == 0:
            print(f"step {step} world={world}")
        time.sleep(STEP_SECONDS)

    print(f"RESULT rank={rank} world={world} sum={int(total)}")
    dist.destroy_process_group()
