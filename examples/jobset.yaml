# A JobSet of one indexed Job, whose two pods join for an all-reduce.
#
#   oarlock run examples/jobset.yaml
#   kubectl apply -f examples/jobset.yaml
#
# On a cluster, the operator must have been asked to serve JobSets.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: jobset
spec:
  failurePolicy:
    maxRestarts: 3
  replicatedJobs:
    - name: workers
      template:
        spec:
          parallelism: 2
          completions: 2
          backoffLimit: 0
          template:
            spec:
              containers:
                - name: pytorch
                  image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
                  command: [python, /script/allreduce.py]
                  env:
                    - {name: MASTER_ADDR, value: jobset-workers-0-0.jobset}
                    - {name: MASTER_PORT, value: "23456"}
                    - {name: WORLD_SIZE, value: "2"}
                    - name: RANK
                      valueFrom:
                        fieldRef:
                          fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
                  volumeMounts:
                    - {name: script, mountPath: /script}
              volumes:
                - name: script
                  configMap: {name: jobset-script}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobset-script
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
