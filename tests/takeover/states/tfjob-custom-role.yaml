# A job and its objects as Training Operator v1.9.4 left them, just before Oarlock started.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  creationTimestamp: '2026-12-26T07:25:15Z'
  generation: 1
  name: b-tf-role
  namespace: border
  uid: d6a797e9-c4b4-4035-9222-df986cd99f63
spec:
  tfReplicaSpecs:
    Tensorboard:
      replicas: 1
      template:
        spec:
          containers:
          - command:
            - sh
            - -c
            - trap 'exit 143' TERM; sleep 9999 & wait
            image: python:3.11-slim
            name: tensorflow
    Worker:
      replicas: 1
      template:
        spec:
          containers:
          - command:
            - sh
            - -c
            - trap 'exit 143' TERM; sleep 9999 & wait
            image: python:3.11-slim
            name: tensorflow
status:
  conditions:
  - lastTransitionTime: '2026-12-26T07:25:15Z'
    lastUpdateTime: '2026-12-26T07:25:15Z'
    message: TFJob b-tf-role is created.
    reason: TFJobCreated
    status: 'True'
    type: Created
  - lastTransitionTime: '2026-12-26T07:25:18Z'
    lastUpdateTime: '2026-12-26T07:25:18Z'
    message: TFJob border/b-tf-role is running.
    reason: TFJobRunning
    status: 'True'
    type: Running
  replicaStatuses:
    Tensorboard:
      active: 1
    Worker:
      active: 1
  startTime: '2026-12-26T07:25:15Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:25:15Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: b-tf-role
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: tensorboard
  name: b-tf-role-tensorboard-0
  namespace: border
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: TFJob
    name: b-tf-role
    uid: d6a797e9-c4b4-4035-9222-df986cd99f63
  uid: f2382b3c-cf2c-4241-a301-df26d12e826c
spec:
  containers:
  - command:
    - sh
    - -c
    - trap 'exit 143' TERM; sleep 9999 & wait
    image: python:3.11-slim
    imagePullPolicy: IfNotPresent
    name: tensorflow
    ports:
    - containerPort: 2222
      name: tfjob-port
      protocol: TCP
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: node-0
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Never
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
    lastTransitionTime: '2026-12-26T07:25:18Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:15Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:18Z'
    observedGeneration: 1
    status: 'True'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:18Z'
    observedGeneration: 1
    status: 'True'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:15Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://63978fc7903aea98e2d3bf283a84e09d1a131fd9418ca372c81431c17a89b362
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: tensorflow
    ready: true
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:25:17Z'
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.80
  podIPs:
  - ip: 10.244.0.80
  qosClass: BestEffort
  startTime: '2026-12-26T07:25:15Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:25:15Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: b-tf-role
    training.kubeflow.org/job-role: master
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: b-tf-role-worker-0
  namespace: border
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: TFJob
    name: b-tf-role
    uid: d6a797e9-c4b4-4035-9222-df986cd99f63
  uid: c6d725cf-661b-48a2-833f-83282836332f
spec:
  containers:
  - command:
    - sh
    - -c
    - trap 'exit 143' TERM; sleep 9999 & wait
    image: python:3.11-slim
    imagePullPolicy: IfNotPresent
    name: tensorflow
    ports:
    - containerPort: 2222
      name: tfjob-port
      protocol: TCP
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  nodeName: node-0
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Never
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
    lastTransitionTime: '2026-12-26T07:25:18Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:15Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:18Z'
    observedGeneration: 1
    status: 'True'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:18Z'
    observedGeneration: 1
    status: 'True'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:15Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://6c231c37814e7d0b1901d8f8ad1c062d2b750c3f1de319867af50a7ea3f86033
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: tensorflow
    ready: true
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:25:17Z'
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.81
  podIPs:
  - ip: 10.244.0.81
  qosClass: BestEffort
  startTime: '2026-12-26T07:25:15Z'
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:25:15Z'
  labels:
    training.kubeflow.org/job-name: b-tf-role
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: tensorboard
  name: b-tf-role-tensorboard-0
  namespace: border
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: TFJob
    name: b-tf-role
    uid: d6a797e9-c4b4-4035-9222-df986cd99f63
  uid: 7e18d7bf-fee0-4e8b-a714-f2e4bb85bbec
spec:
  clusterIP: None
  clusterIPs:
  - None
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: tfjob-port
    port: 2222
    protocol: TCP
    targetPort: 2222
  selector:
    training.kubeflow.org/job-name: b-tf-role
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: tensorboard
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:25:15Z'
  labels:
    training.kubeflow.org/job-name: b-tf-role
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: b-tf-role-worker-0
  namespace: border
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: TFJob
    name: b-tf-role
    uid: d6a797e9-c4b4-4035-9222-df986cd99f63
  uid: 06ba9692-624f-4d30-b7f1-fc80a61029da
spec:
  clusterIP: None
  clusterIPs:
  - None
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: tfjob-port
    port: 2222
    protocol: TCP
    targetPort: 2222
  selector:
    training.kubeflow.org/job-name: b-tf-role
    training.kubeflow.org/operator-name: tfjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
