# Expect: Completed
# Check: under the tensorflow plugin every peer resolves at the first lookup, although the server
#   is still in its init container.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: vc-tf
spec:
  plugins:
    tensorflow: []
  tasks:
    - name: ps
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          initContainers:
            - name: fetch
              image: python:3.11-slim
              command: [sleep, "15"]
          containers:
            - name: main
              image: python:3.11-slim
              command: ["true"]
    - name: worker
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: python:3.11-slim
              command: [getent, hosts, $(VC_PS_HOSTS)]
