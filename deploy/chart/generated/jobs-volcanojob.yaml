---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.batch.volcano.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names:
    kind: Job
    listKind: JobList
    plural: jobs
    singular: job
    shortNames:
    - vcjob
    - vj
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
              tasks:
                items:
                  properties:
                    name:
                      type: string
                    replicas:
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    minAvailable:
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    template:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    policies:
                      items:
                        properties:
                          action:
                            type: string
                          event:
                            type: string
                          events:
                            items:
                              type: string
                            type: array
                          exitCode:
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          timeout:
                            type: string
                        type: object
                      type: array
                    maxRetry:
                      format: int32
                      maximum: 2147483647
                      minimum: -1
                      type: integer
                    dependsOn:
                      properties:
                        name:
                          items:
                            type: string
                          type: array
                        iteration:
                          enum:
                          - any
                          - all
                          type: string
                      type: object
                    topologyPolicy:
                      enum:
                      - none
                      - best-effort
                      - restricted
                      - single-numa-node
                      type: string
                    partitionPolicy:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              schedulerName:
                type: string
              queue:
                type: string
              minAvailable:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              minSuccess:
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              maxRetry:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              ttlSecondsAfterFinished:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              priorityClassName:
                type: string
              runningEstimate:
                type: string
              plugins:
                type: object
                additionalProperties:
                  items:
                    type: string
                  type: array
              policies:
                items:
                  properties:
                    action:
                      type: string
                    event:
                      type: string
                    events:
                      items:
                        type: string
                      type: array
                    exitCode:
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                    timeout:
                      type: string
                  type: object
                type: array
              volumes:
                items:
                  properties:
                    mountPath:
                      type: string
                    volumeClaimName:
                      type: string
                    volumeClaim:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - mountPath
                  type: object
                type: array
              networkTopology:
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            type: object
            properties:
              state:
                type: object
                properties:
                  phase:
                    type: string
                  reason:
                    type: string
                  message:
                    type: string
                  lastTransitionTime:
                    type: string
                    format: date-time
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    status:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
              taskStatusCount:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    phase:
                      type: object
                      additionalProperties:
                        type: integer
                        format: int32
              controlledResources:
                type: object
                additionalProperties:
                  type: string
              runningDuration:
                type: string
              pending:
                type: integer
                format: int32
              running:
                type: integer
                format: int32
              succeeded:
                type: integer
                format: int32
              failed:
                type: integer
                format: int32
              unknown:
                type: integer
                format: int32
              terminating:
                type: integer
                format: int32
              minAvailable:
                type: integer
                format: int32
              retryCount:
                type: integer
                format: int32
              version:
                type: integer
                format: int32
              oarlock:
                description: 'What the operator remembers: attempts, retries and their causes.'
                type: object
                x-kubernetes-preserve-unknown-fields: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: STATUS
      type: string
      jsonPath: .status.state.phase
    - name: minAvailable
      type: integer
      jsonPath: .status.minAvailable
    - name: RUNNINGS
      type: integer
      jsonPath: .status.running
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: QUEUE
      type: string
      jsonPath: .spec.queue
      priority: 1
    - name: Restarts
      type: integer
      jsonPath: .status.oarlock.restarts
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.oarlock.message
      priority: 1
