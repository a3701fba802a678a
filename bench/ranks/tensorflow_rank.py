"""A mirrored TensorFlow worker that does one all-reduce, then waits to be stopped."""

import signal

import tensorflow as tf
from report import report

strategy = tf.distribute.MultiWorkerMirroredStrategy()


def count():
    return tf.distribute.get_replica_context().all_reduce("SUM", tf.constant(1.0))


assert int(tf.function(lambda: strategy.run(count))()) == strategy.num_replicas_in_sync
report(strategy.cluster_resolver.task_id)
while True:
    signal.pause()
