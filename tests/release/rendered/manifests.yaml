---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jaxjobs.kubeflow.org
spec:
  group: kubeflow.org
  scope: Namespaced
  names:
    kind: JAXJob
    listKind: JAXJobList
    plural: jaxjobs
    singular: jaxjob
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              runPolicy:
                properties:
                  cleanPodPolicy:
                    type: string
                  ttlSecondsAfterFinished:
                    format: int32
                    type: integer
                  activeDeadlineSeconds:
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  backoffLimit:
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  suspend:
                    type: boolean
                  managedBy:
                    enum:
                    - kubeflow.org/training-operator
                    - kueue.x-k8s.io/multikueue
                    type: string
                  schedulingPolicy:
                    properties:
                      minAvailable:
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      queue:
                        maxLength: 253
                        type: string
                      minResources:
                        type: object
                        additionalProperties:
                          pattern: ^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                          x-kubernetes-preserve-unknown-fields: true
                      priorityClass:
                        type: string
                      scheduleTimeoutSeconds:
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: queue cannot be changed
                      rule: '!has(oldSelf.queue) || !has(self.queue) || self.queue == oldSelf.queue'
                type: object
                x-kubernetes-validations:
                - message: managedBy cannot be changed
                  rule: 'has(self.managedBy) ? has(oldSelf.managedBy) && self.managedBy == oldSelf.managedBy
                    : !has(oldSelf.managedBy)'
                default: {}
              jaxReplicaSpecs:
                type: object
                additionalProperties:
                  properties:
                    replicas:
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    restartPolicy:
                      type: string
                    template:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
            required:
            - jaxReplicaSpecs
            type: object
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastUpdateTime:
                      type: string
                      format: date-time
                    lastTransitionTime:
                      type: string
                      format: date-time
              replicaStatuses:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    active:
                      type: integer
                      format: int32
                    succeeded:
                      type: integer
                      format: int32
                    failed:
                      type: integer
                      format: int32
                    pending:
                      type: integer
                      format: int32
                    selector:
                      type: string
                    labelSelector:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
              startTime:
                type: string
                format: date-time
              completionTime:
                type: string
                format: date-time
              lastReconcileTime:
                type: string
                format: date-time
              oarlock:
                description: 'What the operator remembers: attempts, retries and their causes.'
                type: object
                x-kubernetes-preserve-unknown-fields: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.jaxReplicaSpecs.Worker.replicas
        statusReplicasPath: .status.replicaStatuses.Worker.active
        labelSelectorPath: .status.replicaStatuses.Worker.selector
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.conditions[-1:].type
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Restarts
      type: integer
      jsonPath: .status.oarlock.restarts
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.oarlock.message
      priority: 1
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oarlock
  labels:
    app.kubernetes.io/name: oarlock
  namespace: kubeflow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oarlock
  labels:
    app.kubernetes.io/name: oarlock
  namespace: kubeflow
rules:
- apiGroups:
  - kubeflow.org
  resources:
  - jaxjobs
  verbs:
  - get
  - list
  - watch
  - delete
- apiGroups:
  - kubeflow.org
  resources:
  - jaxjobs/status
  - jaxjobs/finalizers
  verbs:
  - update
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - pods/log
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - list
  - watch
  - create
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - create
  - update
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  verbs:
  - list
  - create
  - update
  - delete
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oarlock
  labels:
    app.kubernetes.io/name: oarlock
  namespace: kubeflow
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: oarlock
subjects:
- kind: ServiceAccount
  name: oarlock
  namespace: kubeflow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oarlock-lease
  labels:
    app.kubernetes.io/name: oarlock
  namespace: kubeflow
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oarlock-lease
  labels:
    app.kubernetes.io/name: oarlock
  namespace: kubeflow
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: oarlock-lease
subjects:
- kind: ServiceAccount
  name: oarlock
  namespace: kubeflow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oarlock-agents
  labels:
    app.kubernetes.io/name: oarlock
  namespace: kubeflow
rules:
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  resourceNames:
  - oarlock-agents
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oarlock-agents
  labels:
    app.kubernetes.io/name: oarlock
  namespace: kubeflow
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: oarlock-agents
subjects:
- kind: ServiceAccount
  name: oarlock
  namespace: kubeflow
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: oarlock-config
  labels:
    app.kubernetes.io/name: oarlock
  namespace: kubeflow
data:
  initContainer.yaml.example: |
    # To replace the container in which PyTorchJob workers wait, rename this key to
    # initContainer.yaml and restart the operator.
    - name: init-pytorch
      image: {{.InitContainerImage}}
      command:
        - sh
        - -c
        - for try in $(seq {{.MaxTries}}); do nslookup {{.MasterAddr}} && exit; sleep 2; done; exit 1
---
apiVersion: v1
kind: Service
metadata:
  name: oarlock
  labels:
    app.kubernetes.io/name: oarlock
  namespace: kubeflow
spec:
  selector:
    app.kubernetes.io/name: oarlock
  ports:
  - name: monitoring-port
    port: 8080
    targetPort: metrics
  - name: tls-agents
    port: 8443
    targetPort: agents
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: oarlock
  labels:
    app.kubernetes.io/name: oarlock
  namespace: kubeflow
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: oarlock
  policyTypes:
  - Ingress
  ingress:
  - ports:
    - protocol: TCP
      port: 8080
    - protocol: TCP
      port: 8081
    - protocol: TCP
      port: 8443
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oarlock
  labels:
    app.kubernetes.io/name: oarlock
  namespace: kubeflow
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: oarlock
  template:
    metadata:
      labels:
        app.kubernetes.io/name: oarlock
        sidecar.istio.io/inject: 'false'
    spec:
      serviceAccountName: oarlock
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: oarlock
      containers:
      - name: operator
        image: oarlock:1
        imagePullPolicy: IfNotPresent
        command:
        - oarlock
        - operator
        args:
        - --leader-elect
        - --agent-address=oarlock.$(POD_NAMESPACE).svc:8443
        - --enable-scheme=jaxjob
        - --namespace=kubeflow
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        ports:
        - name: metrics
          containerPort: 8080
        - name: probes
          containerPort: 8081
        - name: agents
          containerPort: 8443
        startupProbe:
          httpGet:
            path: /healthz
            port: probes
          timeoutSeconds: 5
          periodSeconds: 2
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: probes
          timeoutSeconds: 5
          periodSeconds: 20
        readinessProbe:
          httpGet:
            path: /readyz
            port: probes
          timeoutSeconds: 5
          periodSeconds: 5
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
          limits:
            memory: 2Gi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: config
          mountPath: /etc/config
      volumes:
      - name: config
        configMap:
          name: oarlock-config
          optional: true
