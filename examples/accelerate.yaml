# A training loop under accelerate, on two nodes.
#
#   oarlock run examples/accelerate.yaml
#   kubectl apply -f examples/accelerate.yaml
#
# Kill either node while it trains: both restart, and resume from the last checkpoint.
# docs/frameworks.md says what to change for GPUs.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: accelerate
spec:
  runPolicy:
    backoffLimit: 3
  pytorchReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: huggingface/transformers-pytorch-gpu
              imagePullPolicy: IfNotPresent
              command: [accelerate, launch, --cpu, /script/train.py, /checkpoints]
              volumeMounts:
                - {name: script, mountPath: /script}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - name: script
              configMap: {name: accelerate-script}
            - name: checkpoints
              persistentVolumeClaim: {claimName: accelerate-checkpoints}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: accelerate-checkpoints
spec:
  # Every node reads the checkpoint.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: accelerate-script
data:
  train.py: |
    import sys
    import time
    from pathlib import Path

    import torch
    from accelerate import Accelerator

    accelerator, folder = Accelerator(), Path(sys.argv[1])
    model = torch.nn.Linear(8, 1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
    model, optimizer = accelerator.prepare(model, optimizer)

    start = max((int(path.parent.name) for path in folder.glob("*/whole")), default=0)
    if start:
        accelerator.load_state(folder / str(start))
    print(f"starting from step {start}")
    for step in range(start + 1, 81):
        inputs = torch.randn(16, 8, device=accelerator.device)
        loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        time.sleep(0.1)  # Slow enough to interrupt.
        if step % 10 == 0:
            accelerator.save_state(folder / str(step))
            accelerator.wait_for_everyone()
            (folder / str(step) / "whole").touch()  # A kill can leave half a checkpoint.
            print(f"step {step} done, loss {loss.item():.4f}")

    weights = sum(parameter.sum().item() for parameter in model.parameters())
    rank, world = accelerator.process_index, accelerator.num_processes
    print(f"RESULT rank={rank} world={world} weights={weights}")
    accelerator.end_training()
