# BytePS: its launcher starts a command on each worker, under a distinct id.
#
#   oarlock run examples/byteps.yaml
#   kubectl apply -f examples/byteps.yaml
#
# Only the launcher runs here, as BytePS's core needs CUDA. To train, use an image that has all of
# BytePS, and give the scheduler and the server the command `bpslaunch` in place of `sleep`.
apiVersion: kubeflow.org/v1
kind: MXJob
metadata:
  name: byteps
spec:
  jobMode: MXTrain
  mxReplicaSpecs:
    Scheduler:
      replicas: 1
      template: &idle
        spec:
          containers:
            - name: mxnet
              image: registry.example.com/byteps:0.2
              command: [sleep, "3600"]
    Server:
      replicas: 1
      template: *idle
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: mxnet
              image: registry.example.com/byteps:0.2
              command: [bpslaunch, python, /script/report.py]
              env:
                - {name: BYTEPS_NUMA_ON, value: "0"}
                - {name: PYTHONUNBUFFERED, value: "1"}
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - name: script
              configMap: {name: byteps-script}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: byteps-script
data:
  report.py: |
    import os

    worker, workers = int(os.environ["DMLC_WORKER_ID"]), int(os.environ["DMLC_NUM_WORKER"])
    assert 0 <= worker < workers
    assert os.environ["BYTEPS_LOCAL_RANK"] == "0", "bpslaunch sets this"
    print(f"RESULT DMLC_WORKER_ID={worker} workers={workers}")
