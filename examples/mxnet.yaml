# MXNet: two workers push to a `dist_sync` store, and pull the sum.
#
#   oarlock run examples/mxnet.yaml
#   kubectl apply -f examples/mxnet.yaml
#
# On a cluster, replace the image with one that has MXNet.
apiVersion: kubeflow.org/v1
kind: MXJob
metadata:
  name: mxnet
spec:
  jobMode: MXTrain
  mxReplicaSpecs:
    Scheduler:
      replicas: 1
      template: &pod
        spec:
          containers:
            - name: mxnet
              image: registry.example.com/mxnet:1.9
              command: [python, /script/pushpull.py]
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - name: script
              configMap: {name: mxnet-script}
    Server:
      replicas: 1
      template: *pod
    Worker:
      replicas: 2
      template: *pod
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mxnet-script
data:
  pushpull.py: |
    import mxnet  # The scheduler and the server do all their work inside this import.

    store = mxnet.kv.create("dist_sync")
    rank, world = store.rank, store.num_workers

    total = mxnet.nd.zeros(1)
    store.init("total", total)
    store.push("total", mxnet.nd.array([rank + 1]))
    store.pull("total", out=total)
    assert total.asscalar() == world * (world + 1) // 2
    print(f"RESULT rank={rank} world={world} sum={int(total.asscalar())}", flush=True)
