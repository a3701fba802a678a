# JAX: a sum across two processes.
#
#   oarlock run examples/jax.yaml
#   kubectl apply -f examples/jax.yaml
#
# On a cluster, replace the image with one that has JAX.
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata:
  name: jax
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: jax
              image: registry.example.com/jax:0.10
              command: [python, /script/allreduce.py]
              env:
                - {name: JAX_PLATFORMS, value: cpu}
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - name: script
              configMap: {name: jax-script}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: jax-script
data:
  allreduce.py: |
    import os

    import jax
    import numpy as np

    rank, world = int(os.environ["PROCESS_ID"]), int(os.environ["NUM_PROCESSES"])
    jax.distributed.initialize(
        f"{os.environ['COORDINATOR_ADDRESS']}:{os.environ['COORDINATOR_PORT']}",
        num_processes=world,
        process_id=rank,
        cluster_detection_method="deactivate",
    )

    add_up = jax.pmap(lambda value: jax.lax.psum(value, "ranks"), axis_name="ranks")
    total = int(add_up(np.array([rank + 1]))[0])
    assert total == world * (world + 1) // 2
    print(f"RESULT rank={rank} world={world} sum={total}")
