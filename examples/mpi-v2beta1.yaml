# MPI Operator's MPIJob: the launcher logs in to two workers over ssh, for an all-reduce.
#
#   oarlock run examples/mpi-v2beta1.yaml
#   kubectl apply -f examples/mpi-v2beta1.yaml
#
# On a cluster, replace the image with one that has Open MPI, mpi4py and OpenSSH.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: mpi-ssh
spec:
  mpiImplementation: OpenMPI
  slotsPerWorker: 1
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: mpi
              image: registry.example.com/openmpi:5
              command: [mpirun, -n, "2", python, /script/allreduce.py]
              env:
                - {name: OMPI_ALLOW_RUN_AS_ROOT, value: "1"}
                - {name: OMPI_ALLOW_RUN_AS_ROOT_CONFIRM, value: "1"}
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - name: script
              configMap: {name: mpi-ssh-script}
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
              configMap: {name: mpi-ssh-script}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mpi-ssh-script
data:
  allreduce.py: |
    from mpi4py import MPI

    rank, world = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
    total = MPI.COMM_WORLD.allreduce(rank + 1)
    assert total == world * (world + 1) // 2
    print(f"RESULT rank={rank} world={world} sum={total} host={MPI.Get_processor_name()}")
