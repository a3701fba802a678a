# A Lightning Trainer on two nodes. Lightning starts each node's processes itself.
#
#   oarlock run examples/lightning.yaml
#   kubectl apply -f examples/lightning.yaml
#
# Kill either node while it trains: both restart, and resume from the last checkpoint.
# docs/frameworks.md says what to change for GPUs.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: lightning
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
              image: pytorchlightning/pytorch_lightning
              imagePullPolicy: IfNotPresent
              command: [python, /script/train.py, /checkpoints]
              volumeMounts:
                - {name: script, mountPath: /script}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - name: script
              configMap: {name: lightning-script}
            - name: checkpoints
              persistentVolumeClaim: {claimName: lightning-checkpoints}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lightning-checkpoints
spec:
  # Every node reads the checkpoint.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: lightning-script
data:
  train.py: |
    import os
    import sys
    import time
    from pathlib import Path

    import lightning
    import torch
    from lightning.pytorch.callbacks import ModelCheckpoint


    class Adder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(8, 1)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=0.05)

        def on_train_start(self):
            print(f"starting from step {self.global_step}")

        def training_step(self, inputs):
            time.sleep(0.1)  # Slow enough to interrupt.
            return (self.layer(inputs) - inputs.sum(1, keepdim=True)).square().mean()

        def on_train_epoch_end(self):
            print(f"step {self.global_step} done")


    folder, model = Path(sys.argv[1]), Adder()
    data = torch.randn(320, 8, generator=torch.Generator().manual_seed(0))
    trainer = lightning.Trainer(
        strategy="ddp",
        # Lightning does not work this out, and with its default of 1 the nodes never meet.
        num_nodes=int(os.environ["PET_NNODES"]),
        max_epochs=8,
        callbacks=[ModelCheckpoint(folder, "latest", enable_version_counter=False)],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    latest = folder / "latest.ckpt"
    loader = torch.utils.data.DataLoader(data, batch_size=16)
    trainer.fit(model, loader, ckpt_path=latest if latest.exists() else None)

    weights = sum(parameter.sum().item() for parameter in model.parameters())
    print(f"RESULT rank={trainer.global_rank} world={trainer.world_size} weights={weights}")
