# A job and its objects as Training Operator v1.9.4 left them, just before Oarlock started.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  creationTimestamp: '2026-12-26T07:39:09Z'
  generation: 1
  name: e-torch
  namespace: back
  uid: 7c2e8585-ebc4-4a03-8cf6-a6f166ba460d
spec:
  elasticPolicy:
    maxReplicas: 2
    maxRestarts: 10
    minReplicas: 2
    rdzvBackend: c10d
  nprocPerNode: '1'
  pytorchReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          containers:
          - command:
            - python
            - -m
            - torch.distributed.run
            - --no-python
            - python
            - -c
            - "import os, time, datetime, torch, torch.distributed as d\ne = os.environ\nprint(\"JOIN rank\", e[\"RANK\"], \"of\", e[\"WORLD_SIZE\"], \"at\", e[\"MASTER_ADDR\"], e[\"MASTER_PORT\"], flush=True)\n\
              d.init_process_group(\"gloo\")\nprint(\"FORMED rank\", e[\"RANK\"], flush=True)\nwhile True:\n    d.all_reduce(torch.ones(1)); time.sleep(2)\n"
            image: python:3.11-slim
            name: pytorch
status:
  conditions:
  - lastTransitionTime: '2026-12-26T07:39:09Z'
    lastUpdateTime: '2026-12-26T07:39:09Z'
    message: PyTorchJob e-torch is created.
    reason: PyTorchJobCreated
    status: 'True'
    type: Created
  - lastTransitionTime: '2026-12-26T07:40:19Z'
    lastUpdateTime: '2026-12-26T07:40:19Z'
    message: PyTorchJob back/e-torch is running.
    reason: PyTorchJobRunning
    status: 'True'
    type: Running
  replicaStatuses:
    Worker:
      active: 2
      selector: training.kubeflow.org/job-name=e-torch,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker
  startTime: '2026-12-26T07:39:09Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:39:09Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: e-torch
    training.kubeflow.org/job-role: master
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: e-torch-worker-0
  namespace: back
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: e-torch
    uid: 7c2e8585-ebc4-4a03-8cf6-a6f166ba460d
  uid: 49bb411a-40fa-429a-86ac-d27f2f478a5a
spec:
  containers:
  - command:
    - python
    - -m
    - torch.distributed.run
    - --no-python
    - python
    - -c
    - "import os, time, datetime, torch, torch.distributed as d\ne = os.environ\nprint(\"JOIN rank\", e[\"RANK\"], \"of\", e[\"WORLD_SIZE\"], \"at\", e[\"MASTER_ADDR\"], e[\"MASTER_PORT\"], flush=True)\n\
      d.init_process_group(\"gloo\")\nprint(\"FORMED rank\", e[\"RANK\"], flush=True)\nwhile True:\n    d.all_reduce(torch.ones(1)); time.sleep(2)\n"
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: PET_NPROC_PER_NODE
      value: '1'
    - name: PET_RDZV_ENDPOINT
      value: e-torch-worker-0:23456
    - name: PET_RDZV_BACKEND
      value: c10d
    - name: PET_NNODES
      value: '2:2'
    - name: PET_MAX_RESTARTS
      value: '10'
    image: python:3.11-slim
    imagePullPolicy: IfNotPresent
    name: pytorch
    ports:
    - containerPort: 23456
      name: pytorchjob-port
      protocol: TCP
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: node-0
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: OnFailure
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:39:12Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:39:09Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:41:24Z'
    observedGeneration: 1
    status: 'True'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:41:24Z'
    observedGeneration: 1
    status: 'True'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:39:09Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://f6914d6fbc24f20b62fb812443bc4cd8f202a6bc7ae25e571830dbf56f787b2d
    image: docker.io/library/python:3.11-slim
    lastState:
      terminated:
        containerID: containerd://0e3216603e48437b377a5c443f05889df9ece96ddddb9beb59113e3964398ec6
        exitCode: 1
        finishedAt: '2026-12-26T07:41:23Z'
        reason: Error
        startedAt: '2026-12-26T07:39:11Z'
    name: pytorch
    ready: true
    resources: {}
    restartCount: 1
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:41:24Z'
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.193
  podIPs:
  - ip: 10.244.0.193
  qosClass: BestEffort
  startTime: '2026-12-26T07:39:09Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:40:19Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: e-torch
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '1'
    training.kubeflow.org/replica-type: worker
  name: e-torch-worker-1
  namespace: back
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: e-torch
    uid: 7c2e8585-ebc4-4a03-8cf6-a6f166ba460d
  uid: 7a32b063-8a87-4df3-9d1e-8583e963d101
spec:
  containers:
  - command:
    - python
    - -m
    - torch.distributed.run
    - --no-python
    - python
    - -c
    - "import os, time, datetime, torch, torch.distributed as d\ne = os.environ\nprint(\"JOIN rank\", e[\"RANK\"], \"of\", e[\"WORLD_SIZE\"], \"at\", e[\"MASTER_ADDR\"], e[\"MASTER_PORT\"], flush=True)\n\
      d.init_process_group(\"gloo\")\nprint(\"FORMED rank\", e[\"RANK\"], flush=True)\nwhile True:\n    d.all_reduce(torch.ones(1)); time.sleep(2)\n"
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: PET_NPROC_PER_NODE
      value: '1'
    - name: PET_RDZV_ENDPOINT
      value: e-torch-worker-0:23456
    - name: PET_RDZV_BACKEND
      value: c10d
    - name: PET_NNODES
      value: '2:2'
    - name: PET_MAX_RESTARTS
      value: '10'
    image: python:3.11-slim
    imagePullPolicy: IfNotPresent
    name: pytorch
    ports:
    - containerPort: 23456
      name: pytorchjob-port
      protocol: TCP
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: node-0
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: OnFailure
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:40:20Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:40:19Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:41:24Z'
    observedGeneration: 1
    status: 'True'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:41:24Z'
    observedGeneration: 1
    status: 'True'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:40:19Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://d217b50ba16ff289f9ca11ef2424843d0b61156ebc59dc67e4bf7e561fff50c1
    image: docker.io/library/python:3.11-slim
    lastState:
      terminated:
        containerID: containerd://8b2b5a599520c66c084ed3a776d72c16be9e36b53c5155bc193926b45ac6507e
        exitCode: 1
        finishedAt: '2026-12-26T07:41:23Z'
        reason: Error
        startedAt: '2026-12-26T07:40:20Z'
    name: pytorch
    ready: true
    resources: {}
    restartCount: 1
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:41:24Z'
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.210
  podIPs:
  - ip: 10.244.0.210
  qosClass: BestEffort
  startTime: '2026-12-26T07:40:19Z'
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:39:09Z'
  labels:
    training.kubeflow.org/job-name: e-torch
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: e-torch-worker-0
  namespace: back
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: e-torch
    uid: 7c2e8585-ebc4-4a03-8cf6-a6f166ba460d
  uid: b298863c-03e9-4aa7-9093-88a33f2b9025
spec:
  clusterIP: None
  clusterIPs:
  - None
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: pytorchjob-port
    port: 23456
    protocol: TCP
    targetPort: 23456
  selector:
    training.kubeflow.org/job-name: e-torch
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:39:09Z'
  labels:
    training.kubeflow.org/job-name: e-torch
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '1'
    training.kubeflow.org/replica-type: worker
  name: e-torch-worker-1
  namespace: back
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: e-torch
    uid: 7c2e8585-ebc4-4a03-8cf6-a6f166ba460d
  uid: 8c41faf1-0e15-405e-a9b3-c84d1dce98dd
spec:
  clusterIP: None
  clusterIPs:
  - None
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: pytorchjob-port
    port: 23456
    protocol: TCP
    targetPort: 23456
  selector:
    training.kubeflow.org/job-name: e-torch
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '1'
    training.kubeflow.org/replica-type: worker
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
