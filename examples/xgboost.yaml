# XGBoost: three ranks, each with data of its own, train one model.
#
#   oarlock run examples/xgboost.yaml
#   kubectl apply -f examples/xgboost.yaml
#
# On a cluster, replace the image with one that has XGBoost.
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: xgboost
spec:
  xgbReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          containers:
            - name: xgboost
              image: registry.example.com/xgboost:3.2
              command: [python, /script/train.py]
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - name: script
              configMap: {name: xgboost-script}
    Worker:
      replicas: 2
      template: *pod
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: xgboost-script
data:
  train.py: |
    import hashlib
    import os
    import socket

    import numpy as np
    import xgboost
    from xgboost import collective
    from xgboost.tracker import RabitTracker

    host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

    if rank == 0:
        tracker = RabitTracker(world, socket.gethostbyname(host), port, sortby="task")
        tracker.start()

    with collective.CommunicatorContext(
        dmlc_tracker_uri=host,
        dmlc_tracker_port=port,
        dmlc_task_id=f"{rank:06}",
        dmlc_retry=6,  # By default a rank gives the tracker only 6 s to come up.
    ):
        total = int(collective.allreduce(np.array([rank + 1.0]), collective.Op.SUM)[0])
        assert total == world * (world + 1) // 2

        rows = np.random.default_rng(rank).normal(size=(200, 4))
        model = xgboost.train({"nthread": 1}, xgboost.DMatrix(rows, label=rows[:, 0]), 3)
        digest = hashlib.sha256(model.save_raw()).hexdigest()[:12]
        assert digest == collective.broadcast(digest, root=0)
        print(f"RESULT rank={rank} world={world} sum={total} model={digest}")

    if rank == 0:
        tracker.wait_for()
