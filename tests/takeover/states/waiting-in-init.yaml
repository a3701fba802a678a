# A job and its objects as Training Operator v1.9.4 left them, just before Oarlock started.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  creationTimestamp: '2026-12-26T07:24:40Z'
  generation: 1
  name: t-init
  namespace: default
  uid: 1ce7ce09-d3c3-457c-ab86-308abdd64ff5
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
            - trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done; c=$(cat $f); rm $f; echo "exit $c"; exit $c
            image: python:3.11-slim
            name: pytorch
            volumeMounts:
            - mountPath: /ctl
              name: ctl
          initContainers:
          - command:
            - sh
            - -c
            - until [ -s /ctl/$HOSTNAME.init ]; do sleep 2; done
            image: python:3.11-slim
            name: fetch
            volumeMounts:
            - mountPath: /ctl
              name: ctl
          volumes:
          - hostPath:
              path: /srv/ctl
            name: ctl
    Worker:
      replicas: 1
      restartPolicy: OnFailure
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
  - lastTransitionTime: '2026-12-26T07:24:40Z'
    lastUpdateTime: '2026-12-26T07:24:40Z'
    message: PyTorchJob t-init is created.
    reason: PyTorchJobCreated
    status: 'True'
    type: Created
  replicaStatuses:
    Master:
      selector: training.kubeflow.org/job-name=t-init,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master
    Worker:
      selector: training.kubeflow.org/job-name=t-init,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker
  startTime: '2026-12-26T07:24:42Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:24:41Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: t-init
    training.kubeflow.org/job-role: master
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: t-init-master-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-init
    uid: 1ce7ce09-d3c3-457c-ab86-308abdd64ff5
  uid: 11be4a76-0b71-44fb-99a9-2a7b239d8405
spec:
  containers:
  - command:
    - sh
    - -c
    - trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done; c=$(cat $f); rm $f; echo "exit $c"; exit $c
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: MASTER_PORT
      value: '23456'
    - name: PET_MASTER_PORT
      value: '23456'
    - name: MASTER_ADDR
      value: t-init-master-0
    - name: PET_MASTER_ADDR
      value: t-init-master-0
    - name: WORLD_SIZE
      value: '2'
    - name: RANK
      value: '0'
    - name: PET_NODE_RANK
      value: '0'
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
  initContainers:
  - command:
    - sh
    - -c
    - until [ -s /ctl/$HOSTNAME.init ]; do sleep 2; done
    image: python:3.11-slim
    imagePullPolicy: IfNotPresent
    name: fetch
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /ctl
      name: ctl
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
    lastTransitionTime: '2026-12-26T07:24:43Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:41Z'
    message: 'containers with incomplete status: [fetch]'
    observedGeneration: 1
    reason: ContainersNotInitialized
    status: 'False'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:41Z'
    message: 'containers with unready status: [pytorch]'
    observedGeneration: 1
    reason: ContainersNotReady
    status: 'False'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:41Z'
    message: 'containers with unready status: [pytorch]'
    observedGeneration: 1
    reason: ContainersNotReady
    status: 'False'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:41Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - image: python:3.11-slim
    lastState: {}
    name: pytorch
    ready: false
    restartCount: 0
    started: false
    state:
      waiting:
        reason: PodInitializing
    volumeMounts:
    - mountPath: /ctl
      name: ctl
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  initContainerStatuses:
  - containerID: containerd://23a3591ba70f1ad0b34e17fb9f38a2512de3440d18fcc6179dd4153a4cc3061f
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: fetch
    ready: false
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:24:43Z'
    volumeMounts:
    - mountPath: /ctl
      name: ctl
  observedGeneration: 1
  phase: Pending
  podIP: 10.244.0.24
  podIPs:
  - ip: 10.244.0.24
  qosClass: BestEffort
  startTime: '2026-12-26T07:24:41Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:24:41Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: t-init
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: t-init-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-init
    uid: 1ce7ce09-d3c3-457c-ab86-308abdd64ff5
  uid: 2f2abf2b-6681-4433-88a6-a38b2a5573b1
spec:
  containers:
  - command:
    - sh
    - -c
    - trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done; c=$(cat $f); rm $f; echo "exit $c"; exit $c
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: MASTER_PORT
      value: '23456'
    - name: PET_MASTER_PORT
      value: '23456'
    - name: MASTER_ADDR
      value: t-init-master-0
    - name: PET_MASTER_ADDR
      value: t-init-master-0
    - name: WORLD_SIZE
      value: '2'
    - name: RANK
      value: '1'
    - name: PET_NODE_RANK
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
  initContainers:
  - command:
    - sh
    - -c
    - err=1;for i in $(seq 100); do if nslookup t-init-master-0; then err=0 && break; fi;echo waiting for master; sleep 2; done; exit $err
    image: alpine:3.10
    imagePullPolicy: IfNotPresent
    name: init-pytorch
    resources:
      limits:
        cpu: 100m
        memory: 20Mi
      requests:
        cpu: 50m
        memory: 10Mi
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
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
    lastTransitionTime: '2026-12-26T07:24:45Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:42Z'
    message: 'containers with incomplete status: [init-pytorch]'
    observedGeneration: 1
    reason: ContainersNotInitialized
    status: 'False'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:42Z'
    message: 'containers with unready status: [pytorch]'
    observedGeneration: 1
    reason: ContainersNotReady
    status: 'False'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:42Z'
    message: 'containers with unready status: [pytorch]'
    observedGeneration: 1
    reason: ContainersNotReady
    status: 'False'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:42Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - image: python:3.11-slim
    lastState: {}
    name: pytorch
    ready: false
    restartCount: 0
    started: false
    state:
      waiting:
        reason: PodInitializing
    volumeMounts:
    - mountPath: /ctl
      name: ctl
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  initContainerStatuses:
  - containerID: containerd://ac2af4d96e235ae4cac0020837b91fb6ae5315e5239b96dff8e5dfa11e413e97
    image: docker.io/library/alpine:3.10
    lastState: {}
    name: init-pytorch
    ready: false
    resources:
      limits:
        cpu: 100m
        memory: 20Mi
      requests:
        cpu: 50m
        memory: 10Mi
    restartCount: 0
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:24:44Z'
  observedGeneration: 1
  phase: Pending
  podIP: 10.244.0.25
  podIPs:
  - ip: 10.244.0.25
  qosClass: Burstable
  startTime: '2026-12-26T07:24:42Z'
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:24:41Z'
  labels:
    training.kubeflow.org/job-name: t-init
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: t-init-master-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-init
    uid: 1ce7ce09-d3c3-457c-ab86-308abdd64ff5
  uid: 6ebb33bb-05eb-4761-9ba3-445869239dbf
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
    training.kubeflow.org/job-name: t-init
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:24:41Z'
  labels:
    training.kubeflow.org/job-name: t-init
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: t-init-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-init
    uid: 1ce7ce09-d3c3-457c-ab86-308abdd64ff5
  uid: e6d76f3c-71f9-4cd0-98aa-fc994337aaa3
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
    training.kubeflow.org/job-name: t-init
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
