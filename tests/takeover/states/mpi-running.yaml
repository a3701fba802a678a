# A job and its objects as Training Operator v1.9.4 left them, just before Oarlock started.
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  creationTimestamp: '2026-12-26T07:24:46Z'
  generation: 1
  name: t-mpi
  namespace: default
  uid: 2e56bb9c-4cf4-4761-a1b2-ef9fab30e11f
spec:
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
          - command:
            - sh
            - -c
            - trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done; c=$(cat $f); rm $f; echo "exit $c"; exit $c
            image: python:3.11-slim
            name: mpi
            volumeMounts:
            - mountPath: /ctl
              name: ctl
          volumes:
          - hostPath:
              path: /srv/ctl
            name: ctl
    Worker:
      replicas: 1
      template:
        spec:
          containers:
          - command:
            - sh
            - -c
            - trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done; c=$(cat $f); rm $f; echo "exit $c"; exit $c
            image: python:3.11-slim
            name: mpi
            volumeMounts:
            - mountPath: /ctl
              name: ctl
          volumes:
          - hostPath:
              path: /srv/ctl
            name: ctl
status:
  conditions:
  - lastTransitionTime: '2026-12-26T07:24:46Z'
    lastUpdateTime: '2026-12-26T07:24:46Z'
    message: MPIJob t-mpi is created.
    reason: MPIJobCreated
    status: 'True'
    type: Created
  - lastTransitionTime: '2026-12-26T07:25:02Z'
    lastUpdateTime: '2026-12-26T07:25:02Z'
    message: MPIJob t-mpi is running.
    reason: MPIJobRunning
    status: 'True'
    type: Running
  replicaStatuses:
    Launcher:
      active: 1
    Worker:
      active: 1
  startTime: '2026-12-26T07:24:48Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:24:47Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: t-mpi
    training.kubeflow.org/job-role: master
    training.kubeflow.org/operator-name: mpijob-controller
    training.kubeflow.org/replica-type: launcher
  name: t-mpi-launcher
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: MPIJob
    name: t-mpi
    uid: 2e56bb9c-4cf4-4761-a1b2-ef9fab30e11f
  uid: 0a66cbdb-c892-4850-bb79-8d34067cea22
spec:
  containers:
  - command:
    - sh
    - -c
    - trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done; c=$(cat $f); rm $f; echo "exit $c"; exit $c
    env:
    - name: OMPI_MCA_plm_rsh_agent
      value: /etc/mpi/kubexec.sh
    - name: OMPI_MCA_orte_default_hostfile
      value: /etc/mpi/hostfile
    - name: NVIDIA_VISIBLE_DEVICES
    - name: NVIDIA_DRIVER_CAPABILITIES
    - name: I_MPI_HYDRA_BOOTSTRAP
      value: rsh
    - name: I_MPI_HYDRA_BOOTSTRAP_EXEC
      value: /etc/mpi/kubexec.sh
    image: python:3.11-slim
    imagePullPolicy: IfNotPresent
    name: mpi
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /ctl
      name: ctl
    - mountPath: /opt/kube
      name: mpi-job-kubectl
    - mountPath: /etc/mpi
      name: mpi-job-config
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  initContainers:
  - env:
    - name: TARGET_DIR
      value: /opt/kube
    - name: NAMESPACE
      value: default
    image: ghcr.io/kubeflow/training-v1/kubectl-delivery:v1.9.4
    imagePullPolicy: IfNotPresent
    name: kubectl-delivery
    resources:
      limits:
        cpu: 100m
        ephemeral-storage: 5Gi
        memory: 512Mi
      requests:
        cpu: 100m
        ephemeral-storage: 5Gi
        memory: 512Mi
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /opt/kube
      name: mpi-job-kubectl
    - mountPath: /etc/mpi
      name: mpi-job-config
  nodeName: node-0
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Never
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: t-mpi-launcher
  serviceAccountName: t-mpi-launcher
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
  - emptyDir: {}
    name: mpi-job-kubectl
  - configMap:
      defaultMode: 420
      items:
      - key: kubexec.sh
        mode: 365
        path: kubexec.sh
      - key: hostfile
        mode: 292
        path: hostfile
      - key: discover_hosts.sh
        mode: 365
        path: discover_hosts.sh
      name: t-mpi-config
    name: mpi-job-config
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:52Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:54Z'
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
    lastTransitionTime: '2026-12-26T07:24:47Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://0cc094f496abc00015c6d09dd5b2c524f53a88a9e908b609caa61845885feef0
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: mpi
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
    - mountPath: /opt/kube
      name: mpi-job-kubectl
    - mountPath: /etc/mpi
      name: mpi-job-config
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  initContainerStatuses:
  - containerID: containerd://931d2b7d1f40d05b544740bfb9e3f7063b366775e7207e3363150648b3d98c45
    image: ghcr.io/kubeflow/training-v1/kubectl-delivery:v1.9.4
    lastState: {}
    name: kubectl-delivery
    ready: true
    resources:
      limits:
        cpu: 100m
        ephemeral-storage: 5Gi
        memory: 512Mi
      requests:
        cpu: 100m
        ephemeral-storage: 5Gi
        memory: 512Mi
    restartCount: 0
    started: false
    state:
      terminated:
        containerID: containerd://931d2b7d1f40d05b544740bfb9e3f7063b366775e7207e3363150648b3d98c45
        exitCode: 0
        finishedAt: '2026-12-26T07:24:52Z'
        reason: Completed
        startedAt: '2026-12-26T07:24:52Z'
    volumeMounts:
    - mountPath: /opt/kube
      name: mpi-job-kubectl
    - mountPath: /etc/mpi
      name: mpi-job-config
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.37
  podIPs:
  - ip: 10.244.0.37
  qosClass: Burstable
  startTime: '2026-12-26T07:24:48Z'
---
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: '2026-12-26T07:24:47Z'
  generation: 1
  labels:
    training.kubeflow.org/job-name: t-mpi
    training.kubeflow.org/operator-name: mpijob-controller
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/replica-type: worker
  name: t-mpi-worker-0
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: MPIJob
    name: t-mpi
    uid: 2e56bb9c-4cf4-4761-a1b2-ef9fab30e11f
  uid: 572eb91c-06ff-43fe-b671-fbae49067a5e
spec:
  containers:
  - command:
    - sh
    - -c
    - trap "exit 143" TERM; echo "start $HOSTNAME rank=$RANK"; f=/ctl/$HOSTNAME; until [ -s $f ]; do sleep 2 & wait; done; c=$(cat $f); rm $f; echo "exit $c"; exit $c
    image: python:3.11-slim
    imagePullPolicy: IfNotPresent
    name: mpi
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - mountPath: /ctl
      name: ctl
    - mountPath: /etc/mpi
      name: mpi-job-config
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
  - configMap:
      defaultMode: 420
      items:
      - key: kubexec.sh
        mode: 365
        path: kubexec.sh
      name: t-mpi-config
    name: mpi-job-config
status:
  conditions:
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:50Z'
    observedGeneration: 1
    status: 'True'
    type: PodReadyToStartContainers
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:47Z'
    observedGeneration: 1
    status: 'True'
    type: Initialized
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:50Z'
    observedGeneration: 1
    status: 'True'
    type: Ready
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:50Z'
    observedGeneration: 1
    status: 'True'
    type: ContainersReady
  - lastProbeTime: null
    lastTransitionTime: '2026-12-26T07:24:47Z'
    observedGeneration: 1
    status: 'True'
    type: PodScheduled
  containerStatuses:
  - containerID: containerd://c714996e38abca7b2231d1bdc4c1b5ad06b355ecc360137e46eeee01f1659e65
    image: docker.io/library/python:3.11-slim
    lastState: {}
    name: mpi
    ready: true
    resources: {}
    restartCount: 0
    started: true
    state:
      running:
        startedAt: '2026-12-26T07:24:50Z'
    volumeMounts:
    - mountPath: /ctl
      name: ctl
    - mountPath: /etc/mpi
      name: mpi-job-config
  hostIP: 10.244.0.1
  hostIPs:
  - ip: 10.244.0.1
  observedGeneration: 1
  phase: Running
  podIP: 10.244.0.35
  podIPs:
  - ip: 10.244.0.35
  qosClass: BestEffort
  startTime: '2026-12-26T07:24:47Z'
---
apiVersion: v1
data:
  discover_hosts.sh: '#!/bin/sh

    echo t-mpi-worker-0:1'
  hostfile: 't-mpi-worker-0 slots=1

    '
  kubexec.sh: '#!/bin/sh

    set -x

    POD_NAME=$1

    shift

    /opt/kube/kubectl exec ${POD_NAME} -- /bin/sh -c "$*"'
kind: ConfigMap
metadata:
  creationTimestamp: '2026-12-26T07:24:46Z'
  labels:
    app: t-mpi
  name: t-mpi-config
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: MPIJob
    name: t-mpi
    uid: 2e56bb9c-4cf4-4761-a1b2-ef9fab30e11f
  uid: 38747791-2154-4c87-b8d4-804f1153afc0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  creationTimestamp: '2026-12-26T07:24:46Z'
  labels:
    app: t-mpi
  name: t-mpi-launcher
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: MPIJob
    name: t-mpi
    uid: 2e56bb9c-4cf4-4761-a1b2-ef9fab30e11f
  uid: 4ba64270-2d82-4729-a4f4-71a904714fd4
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  creationTimestamp: '2026-12-26T07:24:46Z'
  labels:
    app: t-mpi
  name: t-mpi-launcher
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: MPIJob
    name: t-mpi
    uid: 2e56bb9c-4cf4-4761-a1b2-ef9fab30e11f
  uid: a34ff071-43b2-45c1-84f9-d35f4311c3a3
rules:
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resourceNames:
  - t-mpi-worker-0
  resources:
  - pods/exec
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  creationTimestamp: '2026-12-26T07:24:47Z'
  labels:
    app: t-mpi
  name: t-mpi-launcher
  namespace: default
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    blockOwnerDeletion: true
    controller: true
    kind: MPIJob
    name: t-mpi
    uid: 2e56bb9c-4cf4-4761-a1b2-ef9fab30e11f
  uid: d28eb443-f0a5-49e2-a2b9-dfbeed654dc2
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: t-mpi-launcher
subjects:
- kind: ServiceAccount
  name: t-mpi-launcher
  namespace: default
