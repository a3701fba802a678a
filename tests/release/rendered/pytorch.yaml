---
apiVersion: v1
kind: Service
metadata:
  name: train-master-0
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-type: master
    training.kubeflow.org/replica-index: '0'
  namespace: default
spec:
  clusterIP: None
  selector:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-type: master
    training.kubeflow.org/replica-index: '0'
  ports:
  - name: pytorchjob-port
    port: 23456
    protocol: TCP
---
apiVersion: v1
kind: Pod
metadata:
  name: train-master-0
  namespace: default
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-type: master
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/job-role: master
    oarlock/attempt: '0'
  annotations:
    oarlock/decided-by: pytorch
    oarlock/shape: master=1,worker=1
spec:
  containers:
  - name: pytorch
    image: python:3.11-slim
    command:
    - python
    - -c
    - pass
    terminationMessagePolicy: FallbackToLogsOnError
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: MASTER_PORT
      value: '23456'
    - name: MASTER_ADDR
      value: train-master-0
    - name: WORLD_SIZE
      value: '2'
    - name: RANK
      value: '0'
    - name: PET_MASTER_PORT
      value: '23456'
    - name: PET_MASTER_ADDR
      value: train-master-0
    - name: PET_NODE_RANK
      value: '0'
    - name: PET_NPROC_PER_NODE
      value: '1'
    - name: PET_NNODES
      value: '2'
    - name: NODE_RANK
      value: '0'
    - name: ACCELERATE_USE_CPU
      value: 'true'
    - name: OARLOCK_JOB_NAME
      value: train
    - name: OARLOCK_REPLICA
      value: master-0
    - name: OARLOCK_RANK
      value: '0'
    - name: OARLOCK_ATTEMPT
      value: '0'
    ports:
    - name: pytorchjob-port
      containerPort: 23456
  restartPolicy: Never
---
apiVersion: v1
kind: Pod
metadata:
  name: train-worker-0
  namespace: default
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-type: worker
    training.kubeflow.org/replica-index: '0'
    oarlock/attempt: '0'
  annotations:
    oarlock/decided-by: pytorch
    oarlock/shape: master=1,worker=1
    oarlock/peers: ''
spec:
  containers:
  - name: pytorch
    image: python:3.11-slim
    command:
    - python
    - -c
    - pass
    terminationMessagePolicy: FallbackToLogsOnError
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: MASTER_PORT
      value: '23456'
    - name: MASTER_ADDR
      value: train-master-0
    - name: WORLD_SIZE
      value: '2'
    - name: RANK
      value: '1'
    - name: PET_MASTER_PORT
      value: '23456'
    - name: PET_MASTER_ADDR
      value: train-master-0
    - name: PET_NODE_RANK
      value: '1'
    - name: PET_NPROC_PER_NODE
      value: '1'
    - name: PET_NNODES
      value: '2'
    - name: NODE_RANK
      value: '1'
    - name: ACCELERATE_USE_CPU
      value: 'true'
    - name: OARLOCK_JOB_NAME
      value: train
    - name: OARLOCK_REPLICA
      value: worker-0
    - name: OARLOCK_RANK
      value: '1'
    - name: OARLOCK_ATTEMPT
      value: '0'
    ports:
    - name: pytorchjob-port
      containerPort: 23456
    volumeMounts:
    - name: oarlock-names
      mountPath: /etc/hosts
      subPath: hosts
  restartPolicy: Never
  volumes:
  - name: oarlock-gate
    downwardAPI:
      items:
      - path: peers
        fieldRef:
          fieldPath: metadata.annotations['oarlock/peers']
  - name: oarlock-names
    emptyDir: {}
  initContainers:
  - name: wait-for-peers
    image: docker.io/library/alpine:3.10
    imagePullPolicy: IfNotPresent
    command:
    - sh
    - -c
    - |
      trap 'exit 143' TERM
      until [ -s /oarlock/gate/peers ]; do
        sleep 0.1
      done
      cat /etc/hosts /oarlock/gate/peers > /oarlock/names/hosts
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - name: oarlock-gate
      mountPath: /oarlock/gate
    - name: oarlock-names
      mountPath: /oarlock/names
