# Open MPI 4 or 5: the launcher starts a rank on each of two workers, for an all-reduce.
#
#   oarlock run examples/mpi.yaml
#   kubectl apply -f examples/mpi.yaml
#
# On a cluster, replace the image with one that has Open MPI and mpi4py.
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  name: mpi
spec:
  slotsPerWorker: 1
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: mpi
              image: registry.example.com/openmpi:5
              command: [mpirun, python, /script/allreduce.py]
              env:
                - {name: OMPI_ALLOW_RUN_AS_ROOT, value: "1"}
                - {name: OMPI_ALLOW_RUN_AS_ROOT_CONFIRM, value: "1"}
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - name: script
              configMap: {name: mpi-script}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: mpi
              image: registry.example.com/openmpi:5
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - name: script
              configMap: {name: mpi-script}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mpi-script
data:
  allreduce.py: |
    from mpi4py import MPI

    rank, world = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
    total = MPI.COMM_WORLD.allreduce(rank + 1)
    assert total == world * (world + 1) // 2
    print(f"RESULT rank={rank} world={world} sum={total} host={MPI.Get_processor_name()}")
