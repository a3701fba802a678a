---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: train-launcher
  labels:
    app: train
    training.kubeflow.org/job-name: train
  namespace: default
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: train-config
  labels:
    app: train
    training.kubeflow.org/job-name: train
  namespace: default
data:
  hostfile: |
    train-worker-0 slots=1
  discover_hosts.sh: |
    #!/bin/sh
  kubexec.sh: |
    #!/bin/sh
    with_values=B:b:c:D:E:e:F:I:i:J:L:l:m:O:o:p:Q:R:S:W:w:
    while getopts ":$with_values" option; do :; done
    shift $((OPTIND - 1))
    pod=${1#*@}
    shift
    OPTIND=1
    while getopts ":$with_values" option; do :; done
    shift $((OPTIND - 1))
    exec /opt/kube/kubectl exec "$pod" -- /bin/sh -c "$*"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: train-launcher
  labels:
    app: train
    training.kubeflow.org/job-name: train
  namespace: default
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
  resources:
  - pods/exec
  verbs:
  - create
  - get
  resourceNames:
  - train-worker-0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: train-launcher
  labels:
    app: train
    training.kubeflow.org/job-name: train
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: train-launcher
subjects:
- kind: ServiceAccount
  name: train-launcher
  namespace: default
---
apiVersion: v1
kind: Pod
metadata:
  name: train-launcher
  namespace: default
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: mpijob-controller
    training.kubeflow.org/replica-type: launcher
    training.kubeflow.org/job-role: master
    oarlock/attempt: '0'
  annotations:
    oarlock/decided-by: mpi
    oarlock/shape: launcher=1,worker=1
    oarlock/peers: ''
spec:
  containers:
  - name: mpi
    image: python:3.11-slim
    command:
    - python
    - -c
    - pass
    terminationMessagePolicy: FallbackToLogsOnError
    env:
    - name: OMPI_MCA_plm_rsh_agent
      value: /etc/mpi/kubexec.sh
    - name: OMPI_MCA_orte_default_hostfile
      value: /etc/mpi/hostfile
    - name: PRTE_MCA_plm_ssh_agent
      value: /etc/mpi/kubexec.sh
    - name: PRTE_MCA_prte_default_hostfile
      value: /etc/mpi/hostfile
    - name: OMPI_MCA_plm_rsh_no_tree_spawn
      value: '1'
    - name: PRTE_MCA_plm_ssh_no_tree_spawn
      value: '1'
    - name: I_MPI_HYDRA_BOOTSTRAP
      value: rsh
    - name: I_MPI_HYDRA_BOOTSTRAP_EXEC
      value: /etc/mpi/kubexec.sh
    - name: NVIDIA_VISIBLE_DEVICES
      value: ''
    - name: NVIDIA_DRIVER_CAPABILITIES
      value: ''
    - name: OARLOCK_JOB_NAME
      value: train
    - name: OARLOCK_REPLICA
      value: launcher-0
    - name: OARLOCK_RANK
      value: '0'
    - name: OARLOCK_ATTEMPT
      value: '0'
    volumeMounts:
    - name: mpi-job-config
      mountPath: /etc/mpi
    - name: mpi-job-kubectl
      mountPath: /opt/kube
    - name: oarlock-names
      mountPath: /etc/hosts
      subPath: hosts
  restartPolicy: Never
  volumes:
  - name: mpi-job-config
    configMap:
      name: train-config
      items:
      - key: hostfile
        path: hostfile
        mode: 292
      - key: discover_hosts.sh
        path: discover_hosts.sh
        mode: 365
      - key: kubexec.sh
        path: kubexec.sh
        mode: 365
  - name: mpi-job-kubectl
    emptyDir: {}
  - name: oarlock-gate
    downwardAPI:
      items:
      - path: peers
        fieldRef:
          fieldPath: metadata.annotations['oarlock/peers']
  - name: oarlock-names
    emptyDir: {}
  serviceAccountName: train-launcher
  initContainers:
  - name: kubectl-delivery
    image: ghcr.io/kubeflow/training-v1/kubectl-delivery:latest
    imagePullPolicy: IfNotPresent
    command:
    - sh
    - -c
    - cp "$$(command -v kubectl)" /opt/kube/kubectl
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - name: mpi-job-kubectl
      mountPath: /opt/kube
  - name: wait-for-peers
    image: docker.io/library/alpine:3.10
    imagePullPolicy: IfNotPresent
    command:
    - sh
    - -c
    - |
      trap 'exit 143' TERM
      until [ -s /oarlock/gate/peers ]; do
        sleep 0.1
      done
      cat /etc/hosts /oarlock/gate/peers > /oarlock/names/hosts
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - name: oarlock-gate
      mountPath: /oarlock/gate
    - name: oarlock-names
      mountPath: /oarlock/names
---
apiVersion: v1
kind: Pod
metadata:
  name: train-worker-0
  namespace: default
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: mpijob-controller
    training.kubeflow.org/replica-type: worker
    training.kubeflow.org/replica-index: '0'
    oarlock/attempt: '0'
  annotations:
    oarlock/decided-by: mpi
    oarlock/shape: launcher=1,worker=1
spec:
  containers:
  - name: mpi
    image: python:3.11-slim
    command:
    - python
    - -c
    - pass
    terminationMessagePolicy: FallbackToLogsOnError
    env:
    - name: OARLOCK_JOB_NAME
      value: train
    - name: OARLOCK_REPLICA
      value: worker-0
    - name: OARLOCK_RANK
      value: '1'
    - name: OARLOCK_ATTEMPT
      value: '0'
    volumeMounts:
    - name: mpi-job-config
      mountPath: /etc/mpi
  restartPolicy: Never
  volumes:
  - name: mpi-job-config
    configMap:
      name: train-config
      items:
      - key: hostfile
        path: hostfile
        mode: 292
      - key: discover_hosts.sh
        path: discover_hosts.sh
        mode: 365
      - key: kubexec.sh
        path: kubexec.sh
        mode: 365
