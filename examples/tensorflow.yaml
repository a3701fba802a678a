# TensorFlow: an all-reduce between two mirrored workers.
#
#   oarlock run examples/tensorflow.yaml
#   kubectl apply -f examples/tensorflow.yaml
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: mirrored
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow:2.18.0
              command: [python, /script/allreduce.py]
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - name: script
              configMap: {name: mirrored-script}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mirrored-script
data:
  allreduce.py: |
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()


    def add_up_ranks():
        replica = tf.distribute.get_replica_context()
        return replica.all_reduce("SUM", tf.cast(replica.replica_id_in_sync_group, tf.float32) + 1)


    total = int(tf.function(lambda: strategy.run(add_up_ranks))())
    rank, world = strategy.cluster_resolver.task_id, strategy.num_replicas_in_sync
    assert total == world * (world + 1) // 2
    print(f"RESULT rank={rank} world={world} sum={total}", flush=True)
