# TensorFlow: a chief has a worker update a variable that a parameter server holds.
#
#   oarlock run examples/tensorflow-ps.yaml
#   kubectl apply -f examples/tensorflow-ps.yaml
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: ps
  annotations:
    # Under this strategy a worker only serves the chief and never exits, so do not wait for it.
    oarlock/finish-grace: 0s
spec:
  tfReplicaSpecs:
    Chief:
      replicas: 1
      template: &pod
        spec:
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow:2.18.0
              command: [python, /script/train.py]
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - name: script
              configMap: {name: ps-script}
    Worker:
      replicas: 1
      template: *pod
    PS:
      replicas: 1
      template: *pod
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ps-script
data:
  train.py: |
    import tensorflow as tf

    STEPS = 6

    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if cluster.task_type != "chief":
        tf.distribute.Server(cluster.cluster_spec(), cluster.task_type, cluster.task_id).join()

    strategy = tf.distribute.ParameterServerStrategy(cluster)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        counter = tf.Variable(0)


    @tf.function
    def step():
        strategy.run(lambda: counter.assign_add(1, use_locking=True))


    for _ in range(STEPS):
        coordinator.schedule(step)
    coordinator.join()
    assert counter.numpy() == STEPS and "/job:ps/" in counter.device
    print(f"RESULT device={counter.device} sum={counter.numpy()}", flush=True)
