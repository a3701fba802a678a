# Report: kubeflow/mpi-operator#386
# Expect: Succeeded
# Check: the launcher starts only once the worker's readinessProbe passes.
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  name: mpi-probe
spec:
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          terminationGracePeriodSeconds: 2
          containers:
            - name: main
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - /etc/mpi/kubexec.sh mpi-probe-worker-0 "cat /tmp/staged" && echo TRAINED
    Worker:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          terminationGracePeriodSeconds: 2
          containers:
            - name: main
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - sleep 15; echo data > /tmp/staged; sleep 600
              readinessProbe:
                exec:
                  command: [test, -f, /tmp/staged]
                periodSeconds: 2
                timeoutSeconds: 5
