# A job and its objects as Training Operator v1.9.4 left them, just before Oarlock started.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  creationTimestamp: '2026-12-26T07:25:25Z'
  generation: 1
  name: b-deadline0
  namespace: border
  uid: 4cad44fe-25f0-4859-8ee5-c5e5935dcaf6
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
          - command:
            - sh
            - -c
            - trap 'exit 143' TERM; sleep 9999 & wait
            image: python:3.11-slim
            name: pytorch
  runPolicy:
    activeDeadlineSeconds: 0
    suspend: false
status:
  completionTime: '2026-12-26T07:25:26Z'
  conditions:
  - lastTransitionTime: '2026-12-26T07:25:25Z'
    lastUpdateTime: '2026-12-26T07:25:25Z'
    message: PyTorchJob b-deadline0 is created.
    reason: PyTorchJobCreated
    status: 'True'
    type: Created
  - lastTransitionTime: '2026-12-26T07:25:26Z'
    lastUpdateTime: '2026-12-26T07:25:26Z'
    message: Job b-deadline0 has failed because it was active longer than specified deadline
    reason: PyTorchJobFailed
    status: 'True'
    type: Failed
  replicaStatuses:
    Master:
      selector: training.kubeflow.org/job-name=b-deadline0,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master
  startTime: '2026-12-26T07:25:26Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:25:25Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: b-deadline0
    training.kubeflow.org/job-role: master
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: b-deadline0-master-0
  namespace: border
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: b-deadline0
    uid: 4cad44fe-25f0-4859-8ee5-c5e5935dcaf6
  uid: 47935376-c9d6-461f-8d7e-d0c82fe40dfb
spec:
  containers:
  - command:
    - sh
    - -c
    - trap 'exit 143' TERM; sleep 9999 & wait
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: MASTER_PORT
      value: '23456'
    - name: PET_MASTER_PORT
      value: '23456'
    - name: MASTER_ADDR
      value: b-deadline0-master-0
    - name: PET_MASTER_ADDR
      value: b-deadline0-master-0
    - name: WORLD_SIZE
      value: '1'
    - name: RANK
      value: '0'
    - name: PET_NODE_RANK
      value: '0'
    - name: PET_NPROC_PER_NODE
      value: auto
    - name: PET_NNODES
      value: '1'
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
    lastTransitionTime: '2026-12-26T07:25:27Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:26Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:27Z'
    observedGeneration: 1
    status: 'True'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:27Z'
    observedGeneration: 1
    status: 'True'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:25Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://ed3a6c2e8a46dec273e4cd844b7c78a0eac8c5a276b5af6bc32994c09822d2c3
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: pytorch
    ready: true
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:25:26Z'
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.93
  podIPs:
  - ip: 10.244.0.93
  qosClass: BestEffort
  startTime: '2026-12-26T07:25:26Z'
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:25:26Z'
  labels:
    training.kubeflow.org/job-name: b-deadline0
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: b-deadline0-master-0
  namespace: border
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: b-deadline0
    uid: 4cad44fe-25f0-4859-8ee5-c5e5935dcaf6
  uid: 26a02d28-d7dd-43af-b637-444cdde21985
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
    training.kubeflow.org/job-name: b-deadline0
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
