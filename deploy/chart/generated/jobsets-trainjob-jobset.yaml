---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobsets.jobset.x-k8s.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: jobset.x-k8s.io
  scope: Namespaced
  names:
    kind: JobSet
    listKind: JobSetList
    plural: jobsets
    singular: jobset
  versions:
  - name: v1alpha2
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
              replicatedJobs:
                items:
                  properties:
                    name:
                      type: string
                    groupName:
                      type: string
                      default: default
                    replicas:
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                      default: 1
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
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            parallelism:
                              format: int32
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            completions:
                              format: int32
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            completionMode:
                              enum:
                              - Indexed
                              - NonIndexed
                              type: string
                            backoffLimit:
                              format: int32
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            activeDeadlineSeconds:
                              format: int64
                              maximum: 9223372036854775807
                              minimum: 1
                              type: integer
                            podFailurePolicy:
                              properties:
                                rules:
                                  items:
                                    properties:
                                      action:
                                        enum:
                                        - FailJob
                                        - FailIndex
                                        - Ignore
                                        - Count
                                        type: string
                                      onExitCodes:
                                        properties:
                                          containerName:
                                            type: string
                                          operator:
                                            enum:
                                            - In
                                            - NotIn
                                            type: string
                                          values:
                                            items:
                                              format: int32
                                              maximum: 2147483647
                                              minimum: -2147483648
                                              type: integer
                                            type: array
                                        required:
                                        - operator
                                        - values
                                        type: object
                                      onPodConditions:
                                        items:
                                          properties:
                                            type:
                                              type: string
                                            status:
                                              type: string
                                          required:
                                          - type
                                          type: object
                                        type: array
                                    required:
                                    - action
                                    type: object
                                  maxItems: 20
                                  type: array
                              type: object
                            podReplacementPolicy:
                              enum:
                              - TerminatingOrFailed
                              - Failed
                              type: string
                            ttlSecondsAfterFinished:
                              format: int32
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            suspend:
                              type: boolean
                            backoffLimitPerIndex:
                              format: int32
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            maxFailedIndexes:
                              format: int32
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            successPolicy:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            selector:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            manualSelector:
                              type: boolean
                            managedBy:
                              type: string
                          required:
                          - template
                          type: object
                      required:
                      - spec
                      type: object
                    dependsOn:
                      items:
                        properties:
                          name:
                            type: string
                          status:
                            enum:
                            - Ready
                            - Complete
                            type: string
                        required:
                        - name
                        - status
                        type: object
                      maxItems: 5
                      type: array
                  required:
                  - name
                  - template
                  type: object
                type: array
              network:
                properties:
                  enableDNSHostnames:
                    type: boolean
                  subdomain:
                    type: string
                  publishNotReadyAddresses:
                    type: boolean
                type: object
              successPolicy:
                properties:
                  operator:
                    enum:
                    - All
                    - Any
                    type: string
                  targetReplicatedJobs:
                    items:
                      type: string
                    type: array
                type: object
              failurePolicy:
                properties:
                  maxRestarts:
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  restartStrategy:
                    enum:
                    - Recreate
                    - BlockingRecreate
                    - InPlaceRestart
                    type: string
                  rules:
                    items:
                      properties:
                        name:
                          type: string
                        action:
                          enum:
                          - FailJobSet
                          - RestartJobSet
                          - RestartJobSetAndIgnoreMaxRestarts
                          - RestartJob
                          - RestartJobAndIgnoreMaxRestarts
                          type: string
                        onJobFailureReasons:
                          items:
                            enum:
                            - BackoffLimitExceeded
                            - DeadlineExceeded
                            - PodFailurePolicy
                            - FailedIndexes
                            - MaxFailedIndexesExceeded
                            type: string
                          type: array
                        onJobFailureMessagePatterns:
                          items:
                            type: string
                          type: array
                        targetReplicatedJobs:
                          items:
                            type: string
                          type: array
                      required:
                      - action
                      type: object
                    type: array
                type: object
              startupPolicy:
                properties:
                  startupPolicyOrder:
                    enum:
                    - AnyOrder
                    - InOrder
                    type: string
                type: object
              coordinator:
                properties:
                  replicatedJob:
                    type: string
                  jobIndex:
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  podIndex:
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                required:
                - replicatedJob
                type: object
              volumeClaimPolicies:
                items:
                  properties:
                    templates:
                      items:
                        properties:
                          apiVersion:
                            type: string
                          kind:
                            type: string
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
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          status:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - metadata
                        - spec
                        type: object
                      type: array
                    retentionPolicy:
                      properties:
                        whenDeleted:
                          enum:
                          - Delete
                          - Retain
                          type: string
                      type: object
                  type: object
                type: array
              suspend:
                type: boolean
              managedBy:
                type: string
              ttlSecondsAfterFinished:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
            type: object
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
              replicatedJobsStatus:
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
              restarts:
                type: integer
                format: int32
              restartsCountTowardsMax:
                type: integer
                format: int32
              terminalState:
                type: string
              oarlock:
                description: 'What the operator remembers: attempts, retries and their causes.'
                type: object
                x-kubernetes-preserve-unknown-fields: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: TerminalState
      type: string
      jsonPath: .status.terminalState
    - name: Restarts
      type: integer
      jsonPath: .status.restarts
    - name: Completed
      type: string
      jsonPath: .status.conditions[?(@.type=="Completed")].status
    - name: Suspended
      type: string
      jsonPath: .spec.suspend
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.oarlock.message
      priority: 1
