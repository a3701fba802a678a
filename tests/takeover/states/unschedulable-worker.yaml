# A job and its objects as Training Operator v1.9.4 left them, just before Oarlock started.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  creationTimestamp: '2026-12-26T07:24:42Z'
  generation: 1
  name: t-unsched
  namespace: default
  uid: 82ef968f-f235-45b6-9335-d1f0ef35f1d0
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
          nodeSelector:
            pool: big
          volumes:
          - hostPath:
              path: /srv/ctl
            name: ctl
status:
  conditions:
  - lastTransitionTime: '2026-12-26T07:24:42Z'
    lastUpdateTime: '2026-12-26T07:24:42Z'
    message: PyTorchJob t-unsched is created.
    reason: PyTorchJobCreated
    status: 'True'
    type: Created
  - lastTransitionTime: '2026-12-26T07:24:56Z'
    lastUpdateTime: '2026-12-26T07:24:56Z'
    message: PyTorchJob t-unsched is running.
    reason: PyTorchJobRunning
    status: 'True'
    type: Running
  replicaStatuses:
    Master:
      active: 1
      selector: training.kubeflow.org/job-name=t-unsched,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master
    Worker:
      selector: training.kubeflow.org/job-name=t-unsched,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker
  startTime: '2026-12-26T07:24:44Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:24:43Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: t-unsched
    training.kubeflow.org/job-role: master
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: t-unsched-master-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-unsched
    uid: 82ef968f-f235-45b6-9335-d1f0ef35f1d0
  uid: 81119167-330f-4629-9842-833938c39cb4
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
      value: t-unsched-master-0
    - name: PET_MASTER_ADDR
      value: t-unsched-master-0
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
    lastTransitionTime: '2026-12-26T07:24:47Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:44Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:47Z'
    observedGeneration: 1
    status: 'True'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:47Z'
    observedGeneration: 1
    status: 'True'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:43Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://40e1244eca25961a932f08f70a45aa29eca073a70ff2eccc5df0eb9d644b8946
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: pytorch
    ready: true
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:24:46Z'
    volumeMounts:
    - mountPath: /ctl
      name: ctl
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.28
  podIPs:
  - ip: 10.244.0.28
  qosClass: BestEffort
  startTime: '2026-12-26T07:24:44Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:24:43Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: t-unsched
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: t-unsched-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-unsched
    uid: 82ef968f-f235-45b6-9335-d1f0ef35f1d0
  uid: 9391cb6d-03ad-477e-8021-0ad401b077c4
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
      value: t-unsched-master-0
    - name: PET_MASTER_ADDR
      value: t-unsched-master-0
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
    - err=1;for i in $(seq 100); do if nslookup t-unsched-master-0; then err=0 && break; fi;echo waiting for master; sleep 2; done; exit $err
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
  nodeSelector:
    pool: big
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
    lastTransitionTime: '2026-12-26T07:24:44Z'
    message: '0/1 nodes are available: 1 node(s) didn''t match Pod''s node affinity/selector. no new claims to deallocate, preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling.'
    observedGeneration: 1
    reason: Unschedulable
    status: 'False'
    type: PodScheduled
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:24:43Z'
  labels:
    training.kubeflow.org/job-name: t-unsched
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: t-unsched-master-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-unsched
    uid: 82ef968f-f235-45b6-9335-d1f0ef35f1d0
  uid: de3a5d80-aaac-4037-8b65-0377dbd0cbb0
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
    training.kubeflow.org/job-name: t-unsched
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
  creationTimestamp: '2026-12-26T07:24:44Z'
  labels:
    training.kubeflow.org/job-name: t-unsched
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: t-unsched-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-unsched
    uid: 82ef968f-f235-45b6-9335-d1f0ef35f1d0
  uid: 513ec59c-985f-475c-aee2-8143300f49ee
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
    training.kubeflow.org/job-name: t-unsched
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
