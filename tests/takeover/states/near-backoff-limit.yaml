# A job and its objects as Training Operator v1.9.4 left them, just before Oarlock started.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  creationTimestamp: '2026-12-26T07:24:39Z'
  generation: 1
  name: t-near
  namespace: default
  uid: 8d99ba95-c906-464e-aad4-e90c534f06f0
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
            - echo x >> /ctl/near.count; [ $(wc -l < /ctl/near.count) -gt 2 ] || exit 1; trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done;
              c=$(cat $f); rm $f; echo "exit $c"; exit $c
            image: python:3.11-slim
            name: pytorch
            volumeMounts:
            - mountPath: /ctl
              name: ctl
          volumes:
          - hostPath:
              path: /srv/ctl
            name: ctl
  runPolicy:
    backoffLimit: 3
    suspend: false
status:
  conditions:
  - lastTransitionTime: '2026-12-26T07:24:39Z'
    lastUpdateTime: '2026-12-26T07:24:39Z'
    message: PyTorchJob t-near is created.
    reason: PyTorchJobCreated
    status: 'True'
    type: Created
  - lastTransitionTime: '2026-12-26T07:24:53Z'
    lastUpdateTime: '2026-12-26T07:24:53Z'
    message: PyTorchJob t-near is running.
    reason: PyTorchJobRunning
    status: 'True'
    type: Running
  replicaStatuses:
    Master:
      active: 1
      selector: training.kubeflow.org/job-name=t-near,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master
    Worker:
      active: 1
      selector: training.kubeflow.org/job-name=t-near,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker
  startTime: '2026-12-26T07:24:40Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:24:40Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: t-near
    training.kubeflow.org/job-role: master
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: t-near-master-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-near
    uid: 8d99ba95-c906-464e-aad4-e90c534f06f0
  uid: 0fd33b75-dd5d-46bc-9105-6413d00caa57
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
      value: t-near-master-0
    - name: PET_MASTER_ADDR
      value: t-near-master-0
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
    lastTransitionTime: '2026-12-26T07:24:42Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:40Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:42Z'
    observedGeneration: 1
    status: 'True'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:42Z'
    observedGeneration: 1
    status: 'True'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:40Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://3f3974c9cb762bef6db449803cc573fd888eedca85ffb1cd953813ab7a4acb3d
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: pytorch
    ready: true
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:24:42Z'
    volumeMounts:
    - mountPath: /ctl
      name: ctl
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.22
  podIPs:
  - ip: 10.244.0.22
  qosClass: BestEffort
  startTime: '2026-12-26T07:24:40Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:24:40Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: t-near
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: t-near-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-near
    uid: 8d99ba95-c906-464e-aad4-e90c534f06f0
  uid: fe551591-692c-487c-b9f4-d30150d6119f
spec:
  containers:
  - command:
    - sh
    - -c
    - echo x >> /ctl/near.count; [ $(wc -l < /ctl/near.count) -gt 2 ] || exit 1; trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done; c=$(cat
      $f); rm $f; echo "exit $c"; exit $c
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: MASTER_PORT
      value: '23456'
    - name: PET_MASTER_PORT
      value: '23456'
    - name: MASTER_ADDR
      value: t-near-master-0
    - name: PET_MASTER_ADDR
      value: t-near-master-0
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
    - err=1;for i in $(seq 100); do if nslookup t-near-master-0; then err=0 && break; fi;echo waiting for master; sleep 2; done; exit $err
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
    lastTransitionTime: '2026-12-26T07:24:43Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:13Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:31Z'
    observedGeneration: 1
    status: 'True'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:31Z'
    observedGeneration: 1
    status: 'True'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:40Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://58360a778bc332516f402a6fd86033f7e9397a3e36e0172b4d86ade701143ff0
    image: docker.io/library/python:3.11-slim
    lastState:
      terminated:
        containerID: containerd://d30dcd4a2fb4023af7746a7d179779e667278a0445e36d9542326d978e877278
        exitCode: 1
        finishedAt: '2026-12-26T07:25:14Z'
        reason: Error
        startedAt: '2026-12-26T07:25:14Z'
    name: pytorch
    ready: true
    resources: {}
    restartCount: 2
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:25:30Z'
    volumeMounts:
    - mountPath: /ctl
      name: ctl
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  initContainerStatuses:
  - containerID: containerd://e59495505cde04385f4d907a77941d4783bad4acf0611190e9d1ea56fe44d2cf
    image: docker.io/library/alpine:3.10
    lastState: {}
    name: init-pytorch
    ready: true
    resources:
      limits:
        cpu: 100m
        memory: 20Mi
      requests:
        cpu: 50m
        memory: 10Mi
    restartCount: 0
    started: false
    state:
      terminated:
        containerID: containerd://e59495505cde04385f4d907a77941d4783bad4acf0611190e9d1ea56fe44d2cf
        exitCode: 0
        finishedAt: '2026-12-26T07:25:13Z'
        reason: Completed
        startedAt: '2026-12-26T07:24:42Z'
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.23
  podIPs:
  - ip: 10.244.0.23
  qosClass: Burstable
  startTime: '2026-12-26T07:24:40Z'
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:24:40Z'
  labels:
    training.kubeflow.org/job-name: t-near
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: t-near-master-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-near
    uid: 8d99ba95-c906-464e-aad4-e90c534f06f0
  uid: b8085bd6-3eaf-42ba-941d-e94fdb0845f4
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
    training.kubeflow.org/job-name: t-near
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
  creationTimestamp: '2026-12-26T07:24:40Z'
  labels:
    training.kubeflow.org/job-name: t-near
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: t-near-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: t-near
    uid: 8d99ba95-c906-464e-aad4-e90c534f06f0
  uid: 7002234f-e74f-4489-acbd-24e1aef05414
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
    training.kubeflow.org/job-name: t-near
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
