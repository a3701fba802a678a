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
            type: object
            properties:
              replicatedJobs:
                type: array
                items:
                  type: object
                  properties:
                    replicas:
                      type: integer
                      format: int32
                      default: 1
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status:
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
