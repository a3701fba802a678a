# Hugging Face's Trainer on two nodes, with no checkpoint code and no shared storage.
#
#   oarlock run examples/huggingface-keep.yaml
#   kubectl apply -f examples/huggingface-keep.yaml
#
# Kill either node while it trains, or delete its pod: the job goes on from a snapshot, and ends
# with the weights of an undisturbed run. To survive a suspension too, mount a claim at /output.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: huggingface-keep
  annotations:
    oarlock/keep: "true"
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
              command: [torchrun, /script/train.py, /output]
              volumeMounts:
                - {name: script, mountPath: /script}
                - {name: output, mountPath: /output}
          volumes:
            - name: script
              configMap: {name: huggingface-keep-script}
            - name: output
              emptyDir: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: huggingface-keep-script
data:
  train.py: |
    import sys
    import time

    import torch
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


    class Pace(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            time.sleep(0.1)  # Slow enough to interrupt.
            if state.global_step % 10 == 0:
                print(f"step {state.global_step} done")


    args = TrainingArguments(
        sys.argv[1], max_steps=120, save_strategy="no", logging_steps=20,
        per_device_train_batch_size=2, report_to="none", disable_tqdm=True,
    )
    config = GPT2Config(
        n_layer=1, n_head=2, n_embd=16, vocab_size=64, bos_token_id=0, eos_token_id=0
    )
    torch.manual_seed(0)
    model = GPT2LMHeadModel(config)
    data = [{"input_ids": row, "labels": row} for row in torch.randint(64, (64, 8))]

    trainer = Trainer(model, args, train_dataset=data, callbacks=[Pace()])
    trainer.train()

    weights = sum(parameter.sum().item() for parameter in model.parameters())
    print(f"RESULT rank={args.process_index} world={args.world_size} weights={weights}")
    trainer.accelerator.end_training()
