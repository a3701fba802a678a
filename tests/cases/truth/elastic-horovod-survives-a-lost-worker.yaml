# Report: horovod/horovod#3852
# Do: while it is Running, delete the pod hvd-worker-1. Later, make /tmp/go in the launcher.
# Expect: Succeeded, with the launcher started once
# Check: a launcher that follows discover_hosts.sh is left to deal with the loss, and the worker is
#   made again.
# Upstream: v1.9 makes a deleted worker again and leaves the launcher alone.
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  name: hvd
spec:
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          terminationGracePeriodSeconds: 2
          containers:
            - name: main
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - |
                  until [ -e /tmp/go ]; do echo "attempt $OARLOCK_ATTEMPT hosts:" $$(/etc/mpi/discover_hosts.sh); sleep 1; done
                  echo TRAINED
    Worker:
      replicas: 2
      template:
        spec:
          terminationGracePeriodSeconds: 2
          containers:
            - name: main
              image: python:3.11-slim
