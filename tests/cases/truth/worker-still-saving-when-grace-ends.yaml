# Report: kubedl-io/kubedl#81
# Expect: Succeeded
# Check: a rank that was stopped in mid-work never leaves a plain Succeeded: the message and `why`
#   name worker-0 and the remedy.
# Upstream: v1.9 says Succeeded early, but its default cleanPodPolicy None lets the worker finish.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: slow-shard
  annotations: {oarlock/finish-grace: 8s}
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          terminationGracePeriodSeconds: 2
          containers:
            - name: pytorch
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - sleep 2; echo master done
    Worker:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          terminationGracePeriodSeconds: 2
          containers:
            - name: pytorch
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - for i in 1 2 3 4 5 6 7 8 9 10 11 12 13 14; do sleep 10; echo "part $i of 14"; done;
                  echo SAVED
