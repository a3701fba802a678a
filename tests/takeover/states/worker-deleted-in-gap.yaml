# A job and its objects as Training Operator v1.9.4 left them, just before Oarlock started.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  creationTimestamp: '2026-12-26T07:25:05Z'
  generation: 1
  name: g-del
  namespace: default
  uid: 8527e01c-9596-4ce7-b279-ed32ac37bbcc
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
          volumes:
          - hostPath:
              path: /srv/ctl
            name: ctl
status:
  conditions:
  - lastTransitionTime: '2026-12-26T07:25:05Z'
    lastUpdateTime: '2026-12-26T07:25:05Z'
    message: PyTorchJob g-del is created.
    reason: PyTorchJobCreated
    status: 'True'
    type: Created
  - lastTransitionTime: '2026-12-26T07:25:11Z'
    lastUpdateTime: '2026-12-26T07:25:11Z'
    message: PyTorchJob g-del is running.
    reason: PyTorchJobRunning
    status: 'True'
    type: Running
  replicaStatuses:
    Master:
      active: 1
      selector: training.kubeflow.org/job-name=g-del,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master
    Worker:
      active: 1
      selector: training.kubeflow.org/job-name=g-del,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker
  startTime: '2026-12-26T07:25:06Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:25:06Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: g-del
    training.kubeflow.org/job-role: master
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: g-del-master-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: g-del
    uid: 8527e01c-9596-4ce7-b279-ed32ac37bbcc
  uid: 5cc0737b-dd0e-4f11-a760-0a0673f9c976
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
      value: g-del-master-0
    - name: PET_MASTER_ADDR
      value: g-del-master-0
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
    lastTransitionTime: '2026-12-26T07:25:06Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://39e383610868fd11eb5cce64de1495368b2686d29756defcbce294161c4c1a49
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
  podIP: 10.244.0.69
  podIPs:
  - ip: 10.244.0.69
  qosClass: BestEffort
  startTime: '2026-12-26T07:25:06Z'
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: '2026-12-26T07:25:06Z'
  labels:
    training.kubeflow.org/job-name: g-del
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: master
  name: g-del-master-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: g-del
    uid: 8527e01c-9596-4ce7-b279-ed32ac37bbcc
  uid: 78a9467d-7f13-4553-b00b-88c456ecec41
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
    training.kubeflow.org/job-name: g-del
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
    training.kubeflow.org/job-name: g-del
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: g-del-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: PyTorchJob
    name: g-del
    uid: 8527e01c-9596-4ce7-b279-ed32ac37bbcc
  uid: c5d5524f-1eb9-4217-a018-81b1b252daca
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
    training.kubeflow.org/job-name: g-del
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
