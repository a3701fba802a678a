# Report: kubeflow/trainer#1560
# Do: while it is Running, delete the pod tf-eval-evaluator-0. Later, make /tmp/go in every pod.
# Expect: Succeeded
# Check: only the evaluator is made again. It is in no collective, so the chief and the worker keep
#   their pods.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tf-eval
spec:
  tfReplicaSpecs:
    Chief:
      replicas: 1
      restartPolicy: ExitCode
      template:
        spec:
          terminationGracePeriodSeconds: 2
          containers:
            - name: tensorflow
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - echo "attempt $OARLOCK_ATTEMPT"; until [ -e /tmp/go ]; do sleep 0.5; done
    Worker:
      replicas: 1
      restartPolicy: ExitCode
      template:
        spec:
          terminationGracePeriodSeconds: 2
          containers:
            - name: tensorflow
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - until [ -e /tmp/go ]; do sleep 0.5; done
    Evaluator:
      replicas: 1
      restartPolicy: ExitCode
      template:
        spec:
          terminationGracePeriodSeconds: 2
          containers:
            - name: tensorflow
              image: python:3.11-slim
              command: [sh, -c]
              args:
                - until [ -e /tmp/go ]; do sleep 0.5; done
