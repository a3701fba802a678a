# Report: volcano-sh/volcano#2402
# Expect: Completed
# Check: under the mpi plugin the master starts once its workers resolve, as an MPIJob's launcher
#   does.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: vc-mpi
spec:
  schedulerName: volcano
  minAvailable: 2
  plugins:
    mpi: []
  tasks:
    - name: master
      replicas: 1
      policies:
        - event: TaskCompleted
          action: CompleteJob
      template:
        spec:
          terminationGracePeriodSeconds: 2
          restartPolicy: Never
          containers:
            - name: main
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - getent hosts "$MPI_HOST" || { echo "no such worker"; exit 255; }
    - name: worker
      replicas: 1
      template:
        spec:
          terminationGracePeriodSeconds: 2
          restartPolicy: Never
          initContainers:
            - name: fetch
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - sleep 10
          containers:
            - name: main
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - sleep 600
