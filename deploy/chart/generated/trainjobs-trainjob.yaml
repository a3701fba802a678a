---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainjobs.trainer.kubeflow.org
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: trainer.kubeflow.org
  scope: Namespaced
  names:
    kind: TrainJob
    listKind: TrainJobList
    plural: trainjobs
    singular: trainjob
  versions:
  - name: v1alpha1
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
              runtimeRef:
                properties:
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                  apiGroup:
                    type: string
                    default: trainer.kubeflow.org
                    enum:
                    - trainer.kubeflow.org
                  kind:
                    enum:
                    - ClusterTrainingRuntime
                    - TrainingRuntime
                    type: string
                    default: ClusterTrainingRuntime
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              trainer:
                properties:
                  image:
                    type: string
                  command:
                    items:
                      type: string
                    type: array
                  args:
                    items:
                      type: string
                    type: array
                  env:
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                        valueFrom:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      type: object
                    type: array
                  numNodes:
                    format: int32
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  resourcesPerNode:
                    properties:
                      requests:
                        type: object
                        additionalProperties:
                          pattern: ^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                          x-kubernetes-preserve-unknown-fields: true
                      limits:
                        type: object
                        additionalProperties:
                          pattern: ^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                          x-kubernetes-preserve-unknown-fields: true
                      claims:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                  numProcPerNode:
                    x-kubernetes-int-or-string: true
                type: object
              initializer:
                properties:
                  dataset:
                    properties:
                      storageUri:
                        type: string
                      env:
                        items:
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                            valueFrom:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          type: object
                        type: array
                      secretRef:
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                  model:
                    properties:
                      storageUri:
                        type: string
                      env:
                        items:
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                            valueFrom:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          type: object
                        type: array
                      secretRef:
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                type: object
              suspend:
                type: boolean
                default: false
              managedBy:
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
                default: trainer.kubeflow.org/trainjob-controller
              activeDeadlineSeconds:
                format: int64
                maximum: 9223372036854775807
                minimum: 1
                type: integer
              runtimePatches:
                items:
                  properties:
                    manager:
                      type: string
                    time:
                      type: string
                    trainingRuntimeSpec:
                      properties:
                        template:
                          properties:
                            metadata:
                              properties:
                                name:
                                  type: string
                                namespace:
                                  type: string
                                labels:
                                  type: object
                                  additionalProperties:
                                    type: string
                                annotations:
                                  type: object
                                  additionalProperties:
                                    type: string
                                finalizers:
                                  items:
                                    type: string
                                  type: array
                                creationTimestamp:
                                  type: string
                              type: object
                            spec:
                              properties:
                                replicatedJobs:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      template:
                                        properties:
                                          metadata:
                                            properties:
                                              name:
                                                type: string
                                              namespace:
                                                type: string
                                              labels:
                                                type: object
                                                additionalProperties:
                                                  type: string
                                              annotations:
                                                type: object
                                                additionalProperties:
                                                  type: string
                                              finalizers:
                                                items:
                                                  type: string
                                                type: array
                                              creationTimestamp:
                                                type: string
                                            type: object
                                          spec:
                                            properties:
                                              template:
                                                properties:
                                                  metadata:
                                                    properties:
                                                      name:
                                                        type: string
                                                      namespace:
                                                        type: string
                                                      labels:
                                                        type: object
                                                        additionalProperties:
                                                          type: string
                                                      annotations:
                                                        type: object
                                                        additionalProperties:
                                                          type: string
                                                      finalizers:
                                                        items:
                                                          type: string
                                                        type: array
                                                      creationTimestamp:
                                                        type: string
                                                    type: object
                                                  spec:
                                                    description: All that a job may change in its runtime's
                                                      pods.
                                                    properties:
                                                      serviceAccountName:
                                                        type: string
                                                      nodeSelector:
                                                        type: object
                                                        additionalProperties:
                                                          type: string
                                                      affinity:
                                                        type: object
                                                        x-kubernetes-preserve-unknown-fields: true
                                                      tolerations:
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                        type: array
                                                      volumes:
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                        type: array
                                                      schedulingGates:
                                                        items:
                                                          properties:
                                                            name:
                                                              type: string
                                                          required:
                                                          - name
                                                          type: object
                                                        type: array
                                                      imagePullSecrets:
                                                        items:
                                                          properties:
                                                            name:
                                                              type: string
                                                          required:
                                                          - name
                                                          type: object
                                                        type: array
                                                      securityContext:
                                                        type: object
                                                        x-kubernetes-preserve-unknown-fields: true
                                                      terminationGracePeriodSeconds:
                                                        format: int32
                                                        maximum: 2147483647
                                                        minimum: 0
                                                        type: integer
                                                      initContainers:
                                                        items:
                                                          properties:
                                                            name:
                                                              type: string
                                                            env:
                                                              items:
                                                                properties:
                                                                  name:
                                                                    type: string
                                                                  value:
                                                                    type: string
                                                                  valueFrom:
                                                                    type: object
                                                                    x-kubernetes-preserve-unknown-fields: true
                                                                required:
                                                                - name
                                                                type: object
                                                              type: array
                                                            volumeMounts:
                                                              items:
                                                                type: object
                                                                x-kubernetes-preserve-unknown-fields: true
                                                              type: array
                                                            securityContext:
                                                              type: object
                                                              x-kubernetes-preserve-unknown-fields: true
                                                          required:
                                                          - name
                                                          type: object
                                                        type: array
                                                      containers:
                                                        items:
                                                          properties:
                                                            name:
                                                              type: string
                                                            env:
                                                              items:
                                                                properties:
                                                                  name:
                                                                    type: string
                                                                  value:
                                                                    type: string
                                                                  valueFrom:
                                                                    type: object
                                                                    x-kubernetes-preserve-unknown-fields: true
                                                                required:
                                                                - name
                                                                type: object
                                                              type: array
                                                            volumeMounts:
                                                              items:
                                                                type: object
                                                                x-kubernetes-preserve-unknown-fields: true
                                                              type: array
                                                            securityContext:
                                                              type: object
                                                              x-kubernetes-preserve-unknown-fields: true
                                                          required:
                                                          - name
                                                          type: object
                                                        type: array
                                                    type: object
                                                type: object
                                            type: object
                                        type: object
                                    required:
                                    - name
                                    type: object
                                  type: array
                              type: object
                          type: object
                      type: object
                  required:
                  - manager
                  type: object
                maxItems: 16
                type: array
              podTemplateOverrides:
                items:
                  properties:
                    metadata:
                      properties:
                        name:
                          type: string
                        namespace:
                          type: string
                        labels:
                          type: object
                          additionalProperties:
                            type: string
                        annotations:
                          type: object
                          additionalProperties:
                            type: string
                        finalizers:
                          items:
                            type: string
                          type: array
                        creationTimestamp:
                          type: string
                      type: object
                    spec:
                      description: All that a job may change in its runtime's pods.
                      properties:
                        serviceAccountName:
                          type: string
                        nodeSelector:
                          type: object
                          additionalProperties:
                            type: string
                        affinity:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        tolerations:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        volumes:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        schedulingGates:
                          items:
                            properties:
                              name:
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                        imagePullSecrets:
                          items:
                            properties:
                              name:
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                        securityContext:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        terminationGracePeriodSeconds:
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        initContainers:
                          items:
                            properties:
                              name:
                                type: string
                              env:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                    valueFrom:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - name
                                  type: object
                                type: array
                              volumeMounts:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              securityContext:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - name
                            type: object
                          type: array
                        containers:
                          items:
                            properties:
                              name:
                                type: string
                              env:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                    valueFrom:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - name
                                  type: object
                                type: array
                              volumeMounts:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              securityContext:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - name
                            type: object
                          type: array
                      type: object
                    targetJobs:
                      items:
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                  required:
                  - targetJobs
                  type: object
                type: array
              podSpecOverrides:
                items:
                  properties:
                    serviceAccountName:
                      type: string
                    nodeSelector:
                      type: object
                      additionalProperties:
                        type: string
                    affinity:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    tolerations:
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    volumes:
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    schedulingGates:
                      items:
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    imagePullSecrets:
                      items:
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    securityContext:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    terminationGracePeriodSeconds:
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    initContainers:
                      items:
                        properties:
                          name:
                            type: string
                          env:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                                valueFrom:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                              type: object
                            type: array
                          volumeMounts:
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          securityContext:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - name
                        type: object
                      type: array
                    containers:
                      items:
                        properties:
                          name:
                            type: string
                          env:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                                valueFrom:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                              type: object
                            type: array
                          volumeMounts:
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          securityContext:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - name
                        type: object
                      type: array
                    targetJobs:
                      items:
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                  required:
                  - targetJobs
                  type: object
                type: array
              labels:
                type: object
                additionalProperties:
                  type: string
              annotations:
                type: object
                additionalProperties:
                  type: string
            required:
            - runtimeRef
            type: object
            x-kubernetes-validations:
            - message: 'Kueue would erase podTemplateOverrides: write them as runtimePatches'
              rule: has(self.podTemplateOverrides) || !has(oldSelf.podTemplateOverrides) || !has(self.runtimePatches)
                || !self.runtimePatches.exists(p, p.manager == 'kueue.x-k8s.io/manager' && p.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.hasValue())
            - message: 'Kueue would erase podSpecOverrides: write them as runtimePatches'
              rule: has(self.podSpecOverrides) || !has(oldSelf.podSpecOverrides) || !has(self.runtimePatches)
                || !self.runtimePatches.exists(p, p.manager == 'kueue.x-k8s.io/manager' && p.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.hasValue())
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
              jobsStatus:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                    ready:
                      type: integer
                      format: int32
                    succeeded:
                      type: integer
                      format: int32
                    failed:
                      type: integer
                      format: int32
                    active:
                      type: integer
                      format: int32
                    suspended:
                      type: integer
                      format: int32
              trainerStatus:
                type: object
                properties:
                  progressPercentage:
                    type: integer
                    format: int32
                  estimatedRemainingSeconds:
                    type: integer
                    format: int32
                  metrics:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                  lastUpdatedTime:
                    type: string
                    format: date-time
              oarlock:
                description: 'What the operator remembers: attempts, retries and their causes.'
                type: object
                x-kubernetes-preserve-unknown-fields: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.oarlock.phase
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
