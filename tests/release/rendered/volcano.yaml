---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: train
  labels:
    volcano.sh/job-name: train
  annotations: {}
  namespace: default
spec:
  minMember: 2
  minResources:
    count/pods: '2'
    pods: '2'
  minTaskMember:
    master: 1
    worker: 1
  queue: default
---
apiVersion: v1
kind: Service
metadata:
  name: train
  namespace: default
  labels:
    volcano.sh/job-name: train
spec:
  clusterIP: None
  selector:
    volcano.sh/job-name: train
    volcano.sh/job-namespace: default
  publishNotReadyAddresses: false
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: train
  namespace: default
  labels:
    volcano.sh/job-name: train
spec:
  podSelector:
    matchLabels:
      volcano.sh/job-name: train
      volcano.sh/job-namespace: default
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          volcano.sh/job-name: train
          volcano.sh/job-namespace: default
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: train-svc
  namespace: default
  labels:
    volcano.sh/job-name: train
data:
  master.host: train-master-0.train
  VC_MASTER_HOSTS: train-master-0.train
  VC_MASTER_NUM: '1'
  worker.host: train-worker-0.train
  VC_WORKER_HOSTS: train-worker-0.train
  VC_WORKER_NUM: '1'
---
apiVersion: v1
kind: Pod
metadata:
  name: train-master-0
  namespace: default
  labels:
    volcano.sh/job-name: train
    volcano.sh/task-spec: master
    volcano.sh/task-index: '0'
    volcano.sh/queue-name: default
    volcano.sh/job-namespace: default
    oarlock/attempt: '0'
  annotations:
    oarlock/decided-by: main
    oarlock/shape: master=1,worker=1
    volcano.sh/job-name: train
    volcano.sh/task-spec: master
    volcano.sh/task-index: '0'
    volcano.sh/queue-name: default
    volcano.sh/job-version: '0'
    volcano.sh/template-uid: train-master
    scheduling.k8s.io/group-name: train
spec:
  containers:
  - name: main
    image: python:3.11-slim
    command:
    - python
    - -c
    - pass
    terminationMessagePolicy: FallbackToLogsOnError
    env:
    - name: MASTER_PORT
      value: '23456'
    - name: MASTER_ADDR
      value: train-master-0.train
    - name: WORLD_SIZE
      value: '2'
    - name: RANK
      value: '0'
    - name: NODE_RANK
      value: '0'
    - name: ACCELERATE_USE_CPU
      value: 'true'
    - name: VK_TASK_INDEX
      value: '0'
    - name: VC_TASK_INDEX
      value: '0'
    - name: VC_MASTER_HOSTS
      valueFrom:
        configMapKeyRef:
          name: train-svc
          key: VC_MASTER_HOSTS
    - name: VC_MASTER_NUM
      valueFrom:
        configMapKeyRef:
          name: train-svc
          key: VC_MASTER_NUM
    - name: VC_WORKER_HOSTS
      valueFrom:
        configMapKeyRef:
          name: train-svc
          key: VC_WORKER_HOSTS
    - name: VC_WORKER_NUM
      valueFrom:
        configMapKeyRef:
          name: train-svc
          key: VC_WORKER_NUM
    - name: OARLOCK_JOB_NAME
      value: train
    - name: OARLOCK_REPLICA
      value: master-0
    - name: OARLOCK_RANK
      value: '0'
    - name: OARLOCK_ATTEMPT
      value: '0'
    volumeMounts:
    - name: train-svc
      mountPath: /etc/volcano
    ports:
    - name: pytorchjob-port
      containerPort: 23456
  restartPolicy: Never
  hostname: train-master-0
  subdomain: train
  volumes:
  - name: train-svc
    configMap:
      name: train-svc
  schedulerName: volcano
---
apiVersion: v1
kind: Pod
metadata:
  name: train-worker-0
  namespace: default
  labels:
    volcano.sh/job-name: train
    volcano.sh/task-spec: worker
    volcano.sh/task-index: '0'
    volcano.sh/queue-name: default
    volcano.sh/job-namespace: default
    oarlock/attempt: '0'
  annotations:
    oarlock/decided-by: main
    oarlock/shape: master=1,worker=1
    volcano.sh/job-name: train
    volcano.sh/task-spec: worker
    volcano.sh/task-index: '0'
    volcano.sh/queue-name: default
    volcano.sh/job-version: '0'
    volcano.sh/template-uid: train-worker
    oarlock/peers: ''
    scheduling.k8s.io/group-name: train
spec:
  containers:
  - name: main
    image: python:3.11-slim
    command:
    - python
    - -c
    - pass
    terminationMessagePolicy: FallbackToLogsOnError
    env:
    - name: MASTER_PORT
      value: '23456'
    - name: MASTER_ADDR
      value: train-master-0.train
    - name: WORLD_SIZE
      value: '2'
    - name: RANK
      value: '1'
    - name: NODE_RANK
      value: '1'
    - name: ACCELERATE_USE_CPU
      value: 'true'
    - name: VK_TASK_INDEX
      value: '0'
    - name: VC_TASK_INDEX
      value: '0'
    - name: VC_MASTER_HOSTS
      valueFrom:
        configMapKeyRef:
          name: train-svc
          key: VC_MASTER_HOSTS
    - name: VC_MASTER_NUM
      valueFrom:
        configMapKeyRef:
          name: train-svc
          key: VC_MASTER_NUM
    - name: VC_WORKER_HOSTS
      valueFrom:
        configMapKeyRef:
          name: train-svc
          key: VC_WORKER_HOSTS
    - name: VC_WORKER_NUM
      valueFrom:
        configMapKeyRef:
          name: train-svc
          key: VC_WORKER_NUM
    - name: OARLOCK_JOB_NAME
      value: train
    - name: OARLOCK_REPLICA
      value: worker-0
    - name: OARLOCK_RANK
      value: '1'
    - name: OARLOCK_ATTEMPT
      value: '0'
    volumeMounts:
    - name: train-svc
      mountPath: /etc/volcano
    - name: oarlock-names
      mountPath: /etc/hosts
      subPath: hosts
    ports:
    - name: pytorchjob-port
      containerPort: 23456
  restartPolicy: Never
  hostname: train-worker-0
  subdomain: train
  volumes:
  - name: train-svc
    configMap:
      name: train-svc
  - name: oarlock-gate
    downwardAPI:
      items:
      - path: peers
        fieldRef:
          fieldPath: metadata.annotations['oarlock/peers']
  - name: oarlock-names
    emptyDir: {}
  schedulerName: volcano
  initContainers:
  - name: wait-for-master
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
