# A job and its objects as Training Operator v1.9.4 left them, just before Oarlock started.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  creationTimestamp: '2026-12-26T07:24:52Z'
  generation: 1
  name: t-workers
  namespace: default
  uid: 52a7ddb4-1b25-4d26-9cd7-acea55636873
spec:
  pytorchReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
          - command:
            - sh
            - -c
            - trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done; c=$(cat $f); rm $f; echo "exit $c"; exit $c
            image: python:3.11-slim
            name: pytorch
            volumeMounts:
            - mountPath: /ctl
              name: ctl
          volumes:
          - hostPath:
              path: /srv/ctl
            name: ctl
status:
  conditions:
  - lastTransitionTime: '2026-12-26T07:24:52Z'
    lastUpdateTime: '2026-12-26T07:24:52Z'
    message: PyTorchJob t-workers is created.
    reason: PyTorchJobCreated
    status: 'True'
    type: Created
  - lastTransitionTime: '2026-12-26T07:24:59Z'
    lastUpdateTime: '2026-12-26T07:24:59Z'
    message: PyTorchJob default/t-workers is running.
    reason: PyTorchJobRunning
    status: 'True'
    type: Running
  replicaStatuses:
    Worker:
      active: 1
      selector: training.kubeflow.org/job-name=t-workers,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker
      succeeded: 1
  startTime: '2026-12-26T07:24:52Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:24:52Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: t-workers
    training.kubeflow.org/job-role: master
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: t-workers-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-workers
    uid: 52a7ddb4-1b25-4d26-9cd7-acea55636873
  uid: 09f7c27c-f0a7-4f85-ad7e-a9477c6f9a7f
spec:
  containers:
  - command:
    - sh
    - -c
    - trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done; c=$(cat $f); rm $f; echo "exit $c"; exit $c
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: PET_NPROC_PER_NODE
      value: auto
    - name: PET_NNODES
      value: '2'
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
    volumeMounts:
    - mountPath: /ctl
      name: ctl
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
  volumes:
  - hostPath:
      path: /srv/ctl
      type: ''
    name: ctl
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:26:28Z'
    observedGeneration: 1
    status: 'False'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:52Z'
    observedGeneration: 1
    reason: PodCompleted
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:26:26Z'
    observedGeneration: 1
    reason: PodCompleted
    status: 'False'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:26:26Z'
    observedGeneration: 1
    reason: PodCompleted
    status: 'False'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:52Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://dd363cf444fdd50a530ef393911bd3aa81c2082fa7a89d3e1e72757aa925001e
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: pytorch
    ready: false
    resources: {}
    restartCount: 0
    started: false
    state:
      terminated:
        containerID: containerd://dd363cf444fdd50a530ef393911bd3aa81c2082fa7a89d3e1e72757aa925001e
        exitCode: 0
        finishedAt: '2026-12-26T07:26:25Z'
        reason: Completed
        startedAt: '2026-12-26T07:24:54Z'
    volumeMounts:
    - mountPath: /ctl
      name: ctl
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  observedGeneration: 1
  phase: Succeeded
  podIP: 10.244.0.43
  podIPs:
  - ip: 10.244.0.43
  qosClass: BestEffort
  startTime: '2026-12-26T07:24:52Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:24:52Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: t-workers
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '1'
    training.kubeflow.org/replica-type: worker
  name: t-workers-worker-1
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-workers
    uid: 52a7ddb4-1b25-4d26-9cd7-acea55636873
  uid: 272bd291-a2ae-4377-a461-6cfc0c1d065e
spec:
  containers:
  - command:
    - sh
    - -c
    - trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done; c=$(cat $f); rm $f; echo "exit $c"; exit $c
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: PET_NPROC_PER_NODE
      value: auto
    - name: PET_NNODES
      value: '2'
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
    volumeMounts:
    - mountPath: /ctl
      name: ctl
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
  volumes:
  - hostPath:
      path: /srv/ctl
      type: ''
    name: ctl
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:55Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:52Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:55Z'
    observedGeneration: 1
    status: 'True'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:55Z'
    observedGeneration: 1
    status: 'True'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:52Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://7dd1e389fcc85c07e77b5da6afd2468dc987a223f09832227b7ec46a14063a58
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: pytorch
    ready: true
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:24:54Z'
    volumeMounts:
    - mountPath: /ctl
      name: ctl
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.44
  podIPs:
  - ip: 10.244.0.44
  qosClass: BestEffort
  startTime: '2026-12-26T07:24:52Z'
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:24:52Z'
  labels:
    training.kubeflow.org/job-name: t-workers
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: t-workers-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-workers
    uid: 52a7ddb4-1b25-4d26-9cd7-acea55636873
  uid: 4829a320-ac72-4e6e-b4d5-f2f47fc8eb01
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
    training.kubeflow.org/job-name: t-workers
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
  creationTimestamp: '2026-12-26T07:24:52Z'
  labels:
    training.kubeflow.org/job-name: t-workers
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '1'
    training.kubeflow.org/replica-type: worker
  name: t-workers-worker-1
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-workers
    uid: 52a7ddb4-1b25-4d26-9cd7-acea55636873
  uid: 1dd828a6-5c46-4119-8278-f0b7eff36527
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
    training.kubeflow.org/job-name: t-workers
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '1'
    training.kubeflow.org/replica-type: worker
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
