---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mpijobs.kubeflow.org
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: kubeflow.org
  scope: Namespaced
  names:
    kind: MPIJob
    listKind: MPIJobList
    plural: mpijobs
    singular: mpijob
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
              mpiReplicaSpecs:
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
              slotsPerWorker:
                format: int32
                type: integer
              mainContainer:
                type: string
              cleanPodPolicy:
                type: string
            required:
            - mpiReplicaSpecs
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
