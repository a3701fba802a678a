# A job and its objects as Training Operator v1.9.4 left them, just before Oarlock started.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  creationTimestamp: '2026-12-26T07:25:04Z'
  generation: 1
  name: g-exit
  namespace: default
  uid: 4f44581e-56b1-4169-857c-74646e502625
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: ExitCode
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
      restartPolicy: ExitCode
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
  - lastTransitionTime: '2026-12-26T07:25:04Z'
    lastUpdateTime: '2026-12-26T07:25:04Z'
    message: PyTorchJob g-exit is created.
    reason: PyTorchJobCreated
    status: 'True'
    type: Created
  - lastTransitionTime: '2026-12-26T07:25:11Z'
    lastUpdateTime: '2026-12-26T07:25:11Z'
    message: PyTorchJob g-exit is running.
    reason: PyTorchJobRunning
    status: 'True'
    type: Running
  replicaStatuses:
    Master:
      active: 1
      selector: training.kubeflow.org/job-name=g-exit,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master
    Worker:
      active: 1
      selector: training.kubeflow.org/job-name=g-exit,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker
  startTime: '2026-12-26T07:25:06Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:25:05Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: g-exit
    training.kubeflow.org/job-role: master
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: g-exit-master-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: g-exit
    uid: 4f44581e-56b1-4169-857c-74646e502625
  uid: 46d0741f-37c8-4d76-bc79-05f89fab700d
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
      value: g-exit-master-0
    - name: PET_MASTER_ADDR
      value: g-exit-master-0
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
  volumes:
  - hostPath:
      path: /srv/ctl
      type: ''
    name: ctl
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:09Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:06Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:09Z'
    observedGeneration: 1
    status: 'True'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:09Z'
    observedGeneration: 1
    status: 'True'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:05Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://29f0d989f7037b57c90483ee063d95509a964660f6daca1220174b4c1dbdcddc
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: pytorch
    ready: true
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:25:09Z'
    volumeMounts:
    - mountPath: /ctl
      name: ctl
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.66
  podIPs:
  - ip: 10.244.0.66
  qosClass: BestEffort
  startTime: '2026-12-26T07:25:06Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:25:06Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: g-exit
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: g-exit-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: g-exit
    uid: 4f44581e-56b1-4169-857c-74646e502625
  uid: 5ee463ac-8160-4cbb-a7e0-531bb2d28eb1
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
      value: g-exit-master-0
    - name: PET_MASTER_ADDR
      value: g-exit-master-0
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
    - err=1;for i in $(seq 100); do if nslookup g-exit-master-0; then err=0 && break; fi;echo waiting for master; sleep 2; done; exit $err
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
  volumes:
  - hostPath:
      path: /srv/ctl
      type: ''
    name: ctl
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:27:36Z'
    observedGeneration: 1
    status: 'False'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:40Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:27:35Z'
    observedGeneration: 1
    reason: PodFailed
    status: 'False'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:27:35Z'
    observedGeneration: 1
    reason: PodFailed
    status: 'False'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:25:06Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://457d25088d42a5b2621790ffcaac58ba91e1adaa50ebfe3f1c23108108801e96
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: pytorch
    ready: false
    resources: {}
    restartCount: 0
    started: false
    state:
      terminated:
        containerID: containerd://457d25088d42a5b2621790ffcaac58ba91e1adaa50ebfe3f1c23108108801e96
        exitCode: 137
        finishedAt: '2026-12-26T07:27:35Z'
        reason: Error
        startedAt: '2026-12-26T07:25:40Z'
    volumeMounts:
    - mountPath: /ctl
      name: ctl
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  initContainerStatuses:
  - containerID: containerd://e26339cfc9a857c5795d0be2760cbdfd663b1b15fe3b08b7f89d93b9ca82d452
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
        containerID: containerd://e26339cfc9a857c5795d0be2760cbdfd663b1b15fe3b08b7f89d93b9ca82d452
        exitCode: 0
        finishedAt: '2026-12-26T07:25:39Z'
        reason: Completed
        startedAt: '2026-12-26T07:25:09Z'
  observedGeneration: 1
  phase: Failed
  podIP: 10.244.0.67
  podIPs:
  - ip: 10.244.0.67
  qosClass: Burstable
  startTime: '2026-12-26T07:25:06Z'
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:25:05Z'
  labels:
    training.kubeflow.org/job-name: g-exit
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: g-exit-master-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: g-exit
    uid: 4f44581e-56b1-4169-857c-74646e502625
  uid: 76dfa217-ad81-451c-9b1f-6385f205a430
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
    training.kubeflow.org/job-name: g-exit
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
  creationTimestamp: '2026-12-26T07:25:06Z'
  labels:
    training.kubeflow.org/job-name: g-exit
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: g-exit-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: g-exit
    uid: 4f44581e-56b1-4169-857c-74646e502625
  uid: 6648209f-ec5c-4b61-a72f-e06166702949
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
    training.kubeflow.org/job-name: g-exit
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
