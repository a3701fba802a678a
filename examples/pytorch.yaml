# DistributedDataParallel training on three ranks, with checkpoints.
#
#   oarlock run examples/pytorch.yaml
#   kubectl apply -f examples/pytorch.yaml
#
# Kill any rank while it trains: the group restarts, resumes from the last checkpoint, and ends
# with the same weights as an undisturbed run.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: ddp
spec:
  runPolicy:
    backoffLimit: 3
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
              command: [python, /script/train.py]
              env:
                - {name: CHECKPOINT, value: /checkpoints/ddp.pt}
              volumeMounts:
                - {name: script, mountPath: /script}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - name: script
              configMap: {name: ddp-script}
            - name: checkpoints
              persistentVolumeClaim: {claimName: ddp-checkpoints}
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
              command: [python, /script/train.py]
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - name: script
              configMap: {name: ddp-script}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ddp-checkpoints
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ddp-script
data:
  train.py: |
    import contextlib
    import hashlib
    import json
    import os
    import time
    from urllib.request import urlopen

    import torch
    import torch.distributed as dist
    from torch import nn

    STEPS = int(os.environ.get("STEPS", 200))
    SAVE_EVERY = int(os.environ.get("SAVE_EVERY", 20))
    # The model is tiny; a pause leaves time to watch it, and to kill a rank.
    STEP_SECONDS = float(os.environ.get("STEP_SECONDS", 0.02))

    rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    print(f"rank {rank} of {world}, pid {os.getpid()}")
    dist.init_process_group("gloo")

    torch.set_num_threads(1)
    torch.manual_seed(0)
    secret = torch.randn(16, 1) / 4
    network = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 1))
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.003, momentum=0.5)


    def backward(step):
        """Each step and rank has a batch of its own, which is the same in every run."""
        seed = torch.Generator().manual_seed(step * world + rank)
        inputs = torch.randn(256, 16, generator=seed)
        loss = nn.functional.mse_loss(model(inputs), inputs @ secret)
        optimizer.zero_grad()
        loss.backward()
        return loss.detach()


    def save(step):
        """Write, then rename: a rank that is killed here leaves the previous checkpoint whole."""
        path = os.environ["CHECKPOINT"]
        torch.save((step, model.state_dict(), optimizer.state_dict()), f"{path}.new")
        os.replace(f"{path}.new", path)


    def resume():
        """Only rank 0 has the volume, so it sends the checkpoint to the others."""
        found = rank == 0 and os.path.exists(os.environ["CHECKPOINT"])
        checkpoint = [torch.load(os.environ["CHECKPOINT"]) if found else None]
        dist.broadcast_object_list(checkpoint)
        if checkpoint[0] is None:
            return 0
        step, weights, momentum = checkpoint[0]
        model.load_state_dict(weights)
        optimizer.load_state_dict(momentum)
        print(f"resumed from step {step}")
        return step


    def report(step):
        """Kubeflow's progress protocol, by which the status has the true step after a restart."""
        if url := os.environ.get("KUBEFLOW_TRAINER_SERVER_URL"):
            values = {"current_step": step, "total_steps": STEPS}
            metrics = [{"name": name, "value": str(value)} for name, value in values.items()]
            with contextlib.suppress(OSError):
                urlopen(url, json.dumps({"trainerStatus": {"metrics": metrics}}).encode(), 1).close()


    # DDP sums its first gradients in another order than later ones. Spending that pass here
    # makes a resumed run round exactly as an undisturbed one does.
    backward(0)

    for step in range(resume() + 1, STEPS + 1):
        loss = backward(step)
        optimizer.step()
        if rank == 0:
            report(step)
        if step % SAVE_EVERY == 0:
            dist.all_reduce(loss)
            if rank == 0:
                save(step)
                print(f"step {step} loss {loss / world:.4f}")
        time.sleep(STEP_SECONDS)

    weights = nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
    digests = [None] * world
    dist.all_gather_object(digests, hashlib.sha256(weights.tobytes()).hexdigest()[:12])
    assert len(set(digests)) == 1, f"the ranks disagree: {digests}"
    if rank == 0:
        print(f"RESULT world={world} steps={STEPS}")
        print(f"weights {digests[0]}")
    dist.destroy_process_group()
    # Under DDP, Gloo's threads outlive the group, and now and then abort an exiting interpreter.
    os._exit(0)
