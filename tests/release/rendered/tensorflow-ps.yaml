---
apiVersion: v1
kind: Service
metadata:
  name: train-ps-0
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-type: ps
    training.kubeflow.org/replica-index: '0'
  namespace: default
spec:
  clusterIP: None
  selector:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-type: ps
    training.kubeflow.org/replica-index: '0'
  ports:
  - name: tfjob-port
    port: 2222
    protocol: TCP
  publishNotReadyAddresses: true
---
apiVersion: v1
kind: Service
metadata:
  name: train-worker-0
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-type: worker
    training.kubeflow.org/replica-index: '0'
  namespace: default
spec:
  clusterIP: None
  selector:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-type: worker
    training.kubeflow.org/replica-index: '0'
  ports:
  - name: tfjob-port
    port: 2222
    protocol: TCP
  publishNotReadyAddresses: true
---
apiVersion: v1
kind: Pod
metadata:
  name: train-ps-0
  namespace: default
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-type: ps
    training.kubeflow.org/replica-index: '0'
    oarlock/attempt: '0'
  annotations:
    oarlock/decided-by: tensorflow
    oarlock/shape: ps=1,worker=1
    oarlock/peers: ''
spec:
  containers:
  - name: tensorflow
    image: python:3.11-slim
    command:
    - python
    - -c
    - pass
    terminationMessagePolicy: FallbackToLogsOnError
    env:
    - name: TF_CONFIG
      value: '{"cluster":{"ps":["train-ps-0.default.svc:2222"],"worker":["train-worker-0.default.svc:2222"]},"task":{"type":"ps","index":0},"environment":"cloud"}'
    - name: OARLOCK_JOB_NAME
      value: train
    - name: OARLOCK_REPLICA
      value: ps-0
    - name: OARLOCK_RANK
      value: '1'
    - name: OARLOCK_ATTEMPT
      value: '0'
    ports:
    - name: tfjob-port
      containerPort: 2222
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
---
apiVersion: v1
kind: Pod
metadata:
  name: train-worker-0
  namespace: default
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-type: worker
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/job-role: master
    oarlock/attempt: '0'
  annotations:
    oarlock/decided-by: tensorflow
    oarlock/shape: ps=1,worker=1
    oarlock/peers: ''
spec:
  containers:
  - name: tensorflow
    image: python:3.11-slim
    command:
    - python
    - -c
    - pass
    terminationMessagePolicy: FallbackToLogsOnError
    env:
    - name: TF_CONFIG
      value: '{"cluster":{"ps":["train-ps-0.default.svc:2222"],"worker":["train-worker-0.default.svc:2222"]},"task":{"type":"worker","index":0},"environment":"cloud"}'
    - name: OARLOCK_JOB_NAME
      value: train
    - name: OARLOCK_REPLICA
      value: worker-0
    - name: OARLOCK_RANK
      value: '0'
    - name: OARLOCK_ATTEMPT
      value: '0'
    ports:
    - name: tfjob-port
      containerPort: 2222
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
