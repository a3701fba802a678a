# A tiny GPT-2 under Hugging Face's Trainer, on two nodes.
#
#   oarlock run examples/huggingface.yaml
#   kubectl apply -f examples/huggingface.yaml
#
# Kill either node while it trains: both restart, and resume from the last checkpoint.
# docs/frameworks.md says what to change for GPUs.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: huggingface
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
              command: [torchrun, /script/train.py, /checkpoints]
              volumeMounts:
                - {name: script, mountPath: /script}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - name: script
              configMap: {name: huggingface-script}
            - name: checkpoints
              persistentVolumeClaim: {claimName: huggingface-checkpoints}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: huggingface-checkpoints
spec:
  # Every node reads the checkpoint.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: huggingface-script
data:
  train.py: |
    import sys
    import time
    from pathlib import Path

    import torch
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


    class Pace(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            time.sleep(0.1)  # Slow enough to interrupt.
            if state.global_step % 10 == 0:
                print(f"step {state.global_step} done")


    folder = Path(sys.argv[1])
    args = TrainingArguments(
        str(folder), max_steps=80, save_steps=10, save_total_limit=2, logging_steps=20,
        per_device_train_batch_size=2, report_to="none", disable_tqdm=True,
    )
    config = GPT2Config(
        n_layer=1, n_head=2, n_embd=16, vocab_size=64, bos_token_id=0, eos_token_id=0
    )
    model = GPT2LMHeadModel(config)
    tokens = torch.randint(64, (64, 8), generator=torch.Generator().manual_seed(0))
    data = [{"input_ids": row, "labels": row} for row in tokens]

    # A kill can leave half a checkpoint. trainer_state.json is written last.
    whole = folder.glob("checkpoint-*/trainer_state.json")
    step = max((int(path.parent.name.split("-")[1]) for path in whole), default=0)
    print(f"starting from step {step}")
    trainer = Trainer(model, args, train_dataset=data, callbacks=[Pace()])
    trainer.train(resume_from_checkpoint=str(folder / f"checkpoint-{step}") if step else None)

    weights = sum(parameter.sum().item() for parameter in model.parameters())
    print(f"RESULT rank={args.process_index} world={args.world_size} weights={weights}")
    trainer.accelerator.end_training()
