---
usual:
- pytorchjob
- tfjob
- mxjob
- xgboostjob
- paddlejob
- jaxjob
- mpijob
common:
- apiVersion: v1
  kind: ServiceAccount
  metadata:
    name: oarlock
    labels:
      app.kubernetes.io/name: oarlock
    namespace: RELEASE_NAMESPACE
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: oarlock
    labels:
      app.kubernetes.io/name: oarlock
  rules: []
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: oarlock
    labels:
      app.kubernetes.io/name: oarlock
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: oarlock
  subjects:
  - kind: ServiceAccount
    name: oarlock
    namespace: RELEASE_NAMESPACE
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: oarlock-lease
    labels:
      app.kubernetes.io/name: oarlock
    namespace: RELEASE_NAMESPACE
  rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
    - create
    - update
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: oarlock-lease
    labels:
      app.kubernetes.io/name: oarlock
    namespace: RELEASE_NAMESPACE
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: oarlock-lease
  subjects:
  - kind: ServiceAccount
    name: oarlock
    namespace: RELEASE_NAMESPACE
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: oarlock-agents
    labels:
      app.kubernetes.io/name: oarlock
    namespace: RELEASE_NAMESPACE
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
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: oarlock-agents
    labels:
      app.kubernetes.io/name: oarlock
    namespace: RELEASE_NAMESPACE
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: oarlock-agents
  subjects:
  - kind: ServiceAccount
    name: oarlock
    namespace: RELEASE_NAMESPACE
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: oarlock-admin
    labels:
      app.kubernetes.io/name: oarlock
      rbac.authorization.kubeflow.org/aggregate-to-kubeflow-admin: 'true'
  rules: []
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: oarlock-edit
    labels:
      app.kubernetes.io/name: oarlock
      rbac.authorization.kubeflow.org/aggregate-to-kubeflow-edit: 'true'
  rules: []
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: oarlock-view
    labels:
      app.kubernetes.io/name: oarlock
      rbac.authorization.kubeflow.org/aggregate-to-kubeflow-view: 'true'
  rules: []
- apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: FlowSchema
  metadata:
    name: oarlock-lease
    labels:
      app.kubernetes.io/name: oarlock
  spec:
    priorityLevelConfiguration:
      name: leader-election
    matchingPrecedence: 200
    distinguisherMethod:
      type: ByUser
    rules:
    - subjects:
      - kind: ServiceAccount
        serviceAccount:
          name: oarlock
          namespace: RELEASE_NAMESPACE
      resourceRules:
      - apiGroups:
        - coordination.k8s.io
        resources:
        - leases
        verbs:
        - get
        - create
        - update
        namespaces:
        - RELEASE_NAMESPACE
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: oarlock-config
    labels:
      app.kubernetes.io/name: oarlock
    namespace: RELEASE_NAMESPACE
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
- apiVersion: v1
  kind: Service
  metadata:
    name: oarlock
    labels:
      app.kubernetes.io/name: oarlock
    namespace: RELEASE_NAMESPACE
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
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    name: oarlock
    labels:
      app.kubernetes.io/name: oarlock
    namespace: RELEASE_NAMESPACE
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
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: oarlock
    labels:
      app.kubernetes.io/name: oarlock
    namespace: RELEASE_NAMESPACE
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
          image: RELEASE_IMAGE
          imagePullPolicy: IfNotPresent
          command:
          - oarlock
          - operator
          args:
          - --leader-elect
          - --agent-address=oarlock.$(POD_NAMESPACE).svc:8443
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
kinds:
  pytorchjob:
    objects: []
    rules:
      oarlock:
      - apiGroups:
        - kubeflow.org
        resources:
        - pytorchjobs
        verbs:
        - get
        - list
        - watch
        - delete
      - apiGroups:
        - kubeflow.org
        resources:
        - pytorchjobs/status
        - pytorchjobs/finalizers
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
        - autoscaling
        resources:
        - horizontalpodautoscalers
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
      - apiGroups:
        - ''
        resources:
        - nodes
        verbs:
        - list
        - watch
      - apiGroups:
        - apiextensions.k8s.io
        resources:
        - customresourcedefinitions
        verbs:
        - get
        resourceNames:
        - pytorchjobs.kubeflow.org
      oarlock-admin:
      - apiGroups:
        - kubeflow.org
        resources:
        - pytorchjobs
        - pytorchjobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - pytorchjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - pytorchjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-edit:
      - apiGroups:
        - kubeflow.org
        resources:
        - pytorchjobs
        - pytorchjobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - pytorchjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - pytorchjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-view:
      - apiGroups:
        - kubeflow.org
        resources:
        - pytorchjobs
        - pytorchjobs/status
        verbs:
        - get
        - list
        - watch
  tfjob:
    objects: []
    rules:
      oarlock:
      - apiGroups:
        - kubeflow.org
        resources:
        - tfjobs
        verbs:
        - get
        - list
        - watch
        - delete
      - apiGroups:
        - kubeflow.org
        resources:
        - tfjobs/status
        - tfjobs/finalizers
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
      - apiGroups:
        - ''
        resources:
        - nodes
        verbs:
        - list
        - watch
      - apiGroups:
        - apiextensions.k8s.io
        resources:
        - customresourcedefinitions
        verbs:
        - get
        resourceNames:
        - tfjobs.kubeflow.org
      oarlock-admin:
      - apiGroups:
        - kubeflow.org
        resources:
        - tfjobs
        - tfjobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - tfjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - tfjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-edit:
      - apiGroups:
        - kubeflow.org
        resources:
        - tfjobs
        - tfjobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - tfjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - tfjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-view:
      - apiGroups:
        - kubeflow.org
        resources:
        - tfjobs
        - tfjobs/status
        verbs:
        - get
        - list
        - watch
  mxjob:
    objects: []
    rules:
      oarlock:
      - apiGroups:
        - kubeflow.org
        resources:
        - mxjobs
        verbs:
        - get
        - list
        - watch
        - delete
      - apiGroups:
        - kubeflow.org
        resources:
        - mxjobs/status
        - mxjobs/finalizers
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
      - apiGroups:
        - ''
        resources:
        - nodes
        verbs:
        - list
        - watch
      - apiGroups:
        - apiextensions.k8s.io
        resources:
        - customresourcedefinitions
        verbs:
        - get
        resourceNames:
        - mxjobs.kubeflow.org
      oarlock-admin:
      - apiGroups:
        - kubeflow.org
        resources:
        - mxjobs
        - mxjobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - mxjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - mxjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-edit:
      - apiGroups:
        - kubeflow.org
        resources:
        - mxjobs
        - mxjobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - mxjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - mxjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-view:
      - apiGroups:
        - kubeflow.org
        resources:
        - mxjobs
        - mxjobs/status
        verbs:
        - get
        - list
        - watch
  xgboostjob:
    objects: []
    rules:
      oarlock:
      - apiGroups:
        - kubeflow.org
        resources:
        - xgboostjobs
        verbs:
        - get
        - list
        - watch
        - delete
      - apiGroups:
        - kubeflow.org
        resources:
        - xgboostjobs/status
        - xgboostjobs/finalizers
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
      - apiGroups:
        - ''
        resources:
        - nodes
        verbs:
        - list
        - watch
      - apiGroups:
        - apiextensions.k8s.io
        resources:
        - customresourcedefinitions
        verbs:
        - get
        resourceNames:
        - xgboostjobs.kubeflow.org
      oarlock-admin:
      - apiGroups:
        - kubeflow.org
        resources:
        - xgboostjobs
        - xgboostjobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - xgboostjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - xgboostjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-edit:
      - apiGroups:
        - kubeflow.org
        resources:
        - xgboostjobs
        - xgboostjobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - xgboostjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - xgboostjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-view:
      - apiGroups:
        - kubeflow.org
        resources:
        - xgboostjobs
        - xgboostjobs/status
        verbs:
        - get
        - list
        - watch
  paddlejob:
    objects: []
    rules:
      oarlock:
      - apiGroups:
        - kubeflow.org
        resources:
        - paddlejobs
        verbs:
        - get
        - list
        - watch
        - delete
      - apiGroups:
        - kubeflow.org
        resources:
        - paddlejobs/status
        - paddlejobs/finalizers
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
      - apiGroups:
        - ''
        resources:
        - nodes
        verbs:
        - list
        - watch
      - apiGroups:
        - apiextensions.k8s.io
        resources:
        - customresourcedefinitions
        verbs:
        - get
        resourceNames:
        - paddlejobs.kubeflow.org
      oarlock-admin:
      - apiGroups:
        - kubeflow.org
        resources:
        - paddlejobs
        - paddlejobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - paddlejobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - paddlejobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-edit:
      - apiGroups:
        - kubeflow.org
        resources:
        - paddlejobs
        - paddlejobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - paddlejobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - paddlejobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-view:
      - apiGroups:
        - kubeflow.org
        resources:
        - paddlejobs
        - paddlejobs/status
        verbs:
        - get
        - list
        - watch
  jaxjob:
    objects: []
    rules:
      oarlock:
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
      - apiGroups:
        - ''
        resources:
        - nodes
        verbs:
        - list
        - watch
      - apiGroups:
        - apiextensions.k8s.io
        resources:
        - customresourcedefinitions
        verbs:
        - get
        resourceNames:
        - jaxjobs.kubeflow.org
      oarlock-admin:
      - apiGroups:
        - kubeflow.org
        resources:
        - jaxjobs
        - jaxjobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - jaxjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - jaxjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-edit:
      - apiGroups:
        - kubeflow.org
        resources:
        - jaxjobs
        - jaxjobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - jaxjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - jaxjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-view:
      - apiGroups:
        - kubeflow.org
        resources:
        - jaxjobs
        - jaxjobs/status
        verbs:
        - get
        - list
        - watch
  mpijob:
    objects: []
    rules:
      oarlock:
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        verbs:
        - get
        - list
        - watch
        - delete
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs/status
        - mpijobs/finalizers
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
        - configmaps
        - serviceaccounts
        verbs:
        - get
        - list
        - watch
        - create
        - update
        - delete
      - apiGroups:
        - rbac.authorization.k8s.io
        resources:
        - roles
        - rolebindings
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
      - apiGroups:
        - ''
        resources:
        - pods/exec
        verbs:
        - create
        - get
      - apiGroups:
        - ''
        resources:
        - nodes
        verbs:
        - list
        - watch
      - apiGroups:
        - apiextensions.k8s.io
        resources:
        - customresourcedefinitions
        verbs:
        - get
        resourceNames:
        - mpijobs.kubeflow.org
      oarlock-admin:
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        - mpijobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-edit:
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        - mpijobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-view:
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        - mpijobs/status
        verbs:
        - get
        - list
        - watch
  volcanojob:
    objects: []
    rules:
      oarlock:
      - apiGroups:
        - batch.volcano.sh
        resources:
        - jobs
        verbs:
        - get
        - list
        - watch
        - delete
      - apiGroups:
        - batch.volcano.sh
        resources:
        - jobs/status
        - jobs/finalizers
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
        - configmaps
        - secrets
        - persistentvolumeclaims
        verbs:
        - get
        - list
        - watch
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
      - apiGroups:
        - scheduling.volcano.sh
        resources:
        - podgroups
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
        - nodes
        verbs:
        - list
        - watch
      - apiGroups:
        - scheduling.k8s.io
        resources:
        - priorityclasses
        verbs:
        - list
        - watch
      - apiGroups:
        - apiextensions.k8s.io
        resources:
        - customresourcedefinitions
        verbs:
        - get
        resourceNames:
        - jobs.batch.volcano.sh
      oarlock-admin:
      - apiGroups:
        - batch.volcano.sh
        resources:
        - jobs
        - jobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - batch.volcano.sh
        resources:
        - jobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - batch.volcano.sh
        resources:
        - jobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-edit:
      - apiGroups:
        - batch.volcano.sh
        resources:
        - jobs
        - jobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - batch.volcano.sh
        resources:
        - jobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - batch.volcano.sh
        resources:
        - jobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-view:
      - apiGroups:
        - batch.volcano.sh
        resources:
        - jobs
        - jobs/status
        verbs:
        - get
        - list
        - watch
  mpijob.v2beta1:
    objects: []
    rules:
      oarlock:
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        verbs:
        - get
        - list
        - watch
        - delete
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs/status
        - mpijobs/finalizers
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
        - configmaps
        - secrets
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
      - apiGroups:
        - ''
        resources:
        - nodes
        verbs:
        - list
        - watch
      - apiGroups:
        - apiextensions.k8s.io
        resources:
        - customresourcedefinitions
        verbs:
        - get
        resourceNames:
        - mpijobs.kubeflow.org
      oarlock-admin:
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        - mpijobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-edit:
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        - mpijobs/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-view:
      - apiGroups:
        - kubeflow.org
        resources:
        - mpijobs
        - mpijobs/status
        verbs:
        - get
        - list
        - watch
  trainjob:
    objects:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: kubeflow-trainer-public
        labels:
          app.kubernetes.io/name: oarlock
        namespace: RELEASE_NAMESPACE
      data:
        kubeflow_trainer_version: v2.3.0
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: Role
      metadata:
        name: kubeflow-trainer-public
        labels:
          app.kubernetes.io/name: oarlock
        namespace: RELEASE_NAMESPACE
      rules:
      - apiGroups:
        - ''
        resources:
        - configmaps
        resourceNames:
        - kubeflow-trainer-public
        verbs:
        - get
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata:
        name: kubeflow-trainer-public
        labels:
          app.kubernetes.io/name: oarlock
        namespace: RELEASE_NAMESPACE
      roleRef:
        apiGroup: rbac.authorization.k8s.io
        kind: Role
        name: kubeflow-trainer-public
      subjects:
      - apiGroup: rbac.authorization.k8s.io
        kind: Group
        name: system:authenticated
    rules:
      oarlock:
      - apiGroups:
        - trainer.kubeflow.org
        resources:
        - trainjobs
        verbs:
        - get
        - list
        - watch
        - delete
      - apiGroups:
        - trainer.kubeflow.org
        resources:
        - trainjobs/status
        - trainjobs/finalizers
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
        - trainer.kubeflow.org
        resources:
        - trainingruntimes
        - clustertrainingruntimes
        verbs:
        - get
      - apiGroups:
        - ''
        resources:
        - configmaps
        - secrets
        - services
        - persistentvolumeclaims
        verbs:
        - get
        - list
        - watch
        - create
        - update
        - delete
      - apiGroups:
        - scheduling.volcano.sh
        resources:
        - podgroups
        verbs:
        - get
        - list
        - watch
        - create
        - update
        - delete
      - apiGroups:
        - scheduling.x-k8s.io
        resources:
        - podgroups
        verbs:
        - get
        - list
        - watch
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
      - apiGroups:
        - ''
        resources:
        - nodes
        verbs:
        - list
        - watch
      - apiGroups:
        - scheduling.k8s.io
        resources:
        - priorityclasses
        verbs:
        - list
        - watch
      - apiGroups:
        - apiextensions.k8s.io
        resources:
        - customresourcedefinitions
        verbs:
        - get
        resourceNames:
        - trainjobs.trainer.kubeflow.org
      oarlock-admin:
      - apiGroups:
        - trainer.kubeflow.org
        resources:
        - trainjobs
        - trainjobs/status
        - trainingruntimes
        - clustertrainingruntimes
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - trainer.kubeflow.org
        resources:
        - trainjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - trainer.kubeflow.org
        resources:
        - trainjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-edit:
      - apiGroups:
        - trainer.kubeflow.org
        resources:
        - trainjobs
        - trainjobs/status
        - trainingruntimes
        - clustertrainingruntimes
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - trainer.kubeflow.org
        resources:
        - trainjobs
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - trainer.kubeflow.org
        resources:
        - trainjobs/scale
        verbs:
        - get
        - update
        - patch
      oarlock-view:
      - apiGroups:
        - trainer.kubeflow.org
        resources:
        - trainjobs
        - trainjobs/status
        - trainingruntimes
        - clustertrainingruntimes
        verbs:
        - get
        - list
        - watch
  jobset:
    objects: []
    rules:
      oarlock:
      - apiGroups:
        - jobset.x-k8s.io
        resources:
        - jobsets
        verbs:
        - get
        - list
        - watch
        - delete
      - apiGroups:
        - jobset.x-k8s.io
        resources:
        - jobsets/status
        - jobsets/finalizers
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
        - persistentvolumeclaims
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
      - apiGroups:
        - ''
        resources:
        - nodes
        verbs:
        - list
        - watch
      - apiGroups:
        - apiextensions.k8s.io
        resources:
        - customresourcedefinitions
        verbs:
        - get
        resourceNames:
        - jobsets.jobset.x-k8s.io
      oarlock-admin:
      - apiGroups:
        - jobset.x-k8s.io
        resources:
        - jobsets
        - jobsets/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - jobset.x-k8s.io
        resources:
        - jobsets
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - jobset.x-k8s.io
        resources:
        - jobsets/scale
        verbs:
        - get
        - update
        - patch
      oarlock-edit:
      - apiGroups:
        - jobset.x-k8s.io
        resources:
        - jobsets
        - jobsets/status
        verbs:
        - get
        - list
        - watch
      - apiGroups:
        - jobset.x-k8s.io
        resources:
        - jobsets
        verbs:
        - create
        - update
        - patch
        - delete
        - deletecollection
      - apiGroups:
        - jobset.x-k8s.io
        resources:
        - jobsets/scale
        verbs:
        - get
        - update
        - patch
      oarlock-view:
      - apiGroups:
        - jobset.x-k8s.io
        resources:
        - jobsets
        - jobsets/status
        verbs:
        - get
        - list
        - watch
crds:
  pytorchjobs.kubeflow.org:
  - pytorchjob
  tfjobs.kubeflow.org:
  - tfjob
  mxjobs.kubeflow.org:
  - mxjob
  xgboostjobs.kubeflow.org:
  - xgboostjob
  paddlejobs.kubeflow.org:
  - paddlejob
  jaxjobs.kubeflow.org:
  - jaxjob
  mpijobs.kubeflow.org:
  - mpijob
  - mpijob.v2beta1
  jobs.batch.volcano.sh:
  - volcanojob
  trainjobs.trainer.kubeflow.org:
  - trainjob
  trainingruntimes.trainer.kubeflow.org:
  - trainjob
  clustertrainingruntimes.trainer.kubeflow.org:
  - trainjob
  jobsets.jobset.x-k8s.io:
  - jobset
schedulers:
  volcano:
    objects: []
    rules:
      oarlock:
      - apiGroups:
        - scheduling.volcano.sh
        resources:
        - podgroups
        verbs:
        - get
        - list
        - watch
        - create
        - update
        - delete
      - apiGroups:
        - scheduling.k8s.io
        resources:
        - priorityclasses
        verbs:
        - list
        - watch
      oarlock-admin: []
      oarlock-edit: []
      oarlock-view: []
  other:
    objects: []
    rules:
      oarlock:
      - apiGroups:
        - scheduling.x-k8s.io
        resources:
        - podgroups
        verbs:
        - get
        - list
        - watch
        - create
        - update
        - delete
      - apiGroups:
        - scheduling.k8s.io
        resources:
        - priorityclasses
        verbs:
        - list
        - watch
      oarlock-admin: []
      oarlock-edit: []
      oarlock-view: []
aggregation:
  oarlock:
    app.kubernetes.io/name: oarlock
  oarlock-admin:
    app.kubernetes.io/name: oarlock
    rbac.authorization.kubeflow.org/aggregate-to-kubeflow-admin: 'true'
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
  oarlock-edit:
    app.kubernetes.io/name: oarlock
    rbac.authorization.kubeflow.org/aggregate-to-kubeflow-edit: 'true'
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
  oarlock-view:
    app.kubernetes.io/name: oarlock
    rbac.authorization.kubeflow.org/aggregate-to-kubeflow-view: 'true'
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
