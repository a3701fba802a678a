# PaddlePaddle in collective mode: an all-reduce between two workers.
#
#   oarlock run examples/paddle.yaml
#   kubectl apply -f examples/paddle.yaml
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata:
  name: paddle
spec:
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: paddle
              image: paddlepaddle/paddle:3.0.0
              command: [python, -m, paddle.distributed.launch]
              args: [--log_dir, /logs, /script/allreduce.py]
              volumeMounts:
                - {name: script, mountPath: /script}
                - {name: logs, mountPath: /logs}
          volumes:
            - name: script
              configMap: {name: paddle-script}
            - name: logs
              emptyDir: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: paddle-script
data:
  allreduce.py: |
    import paddle
    import paddle.distributed as dist

    dist.init_parallel_env()
    rank, world = dist.get_rank(), dist.get_world_size()

    total = paddle.to_tensor([rank + 1.0])
    dist.all_reduce(total)
    assert total.item() == world * (world + 1) // 2
    print(f"RESULT rank={rank} world={world} sum={int(total.item())}")
