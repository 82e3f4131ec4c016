---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: queues.scheduling.run.ai
spec:
  group: scheduling.run.ai
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: string
    - jsonPath: .spec.parentQueue
      name: Parent
      type: string
    - jsonPath: .status.childQueues
      name: Children
      type: string
    - jsonPath: .spec.displayName
      name: DisplayName
      type: string
    name: v2
    schema:
      openAPIV3Schema:
        description: |-
          Queue is a claim on a share of the cluster. Queues form a tree, and only its
          leaves run work.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: QueueSpec is a queue's place in the tree and what it may
              use.
            properties:
              consolidationMinRuntime:
                description: |-
                  ConsolidationMinRuntime is how long after its start a group is safe from
                  being moved. Absent inherits, and at the top is the larger of the other two.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s or 1h30m
                  rule: self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) == duration(self)
              displayName:
                description: DisplayName replaces the queue's name in messages.
                type: string
              parentQueue:
                description: ParentQueue names the queue above this one. Absent means
                  top level.
                maxLength: 253
                type: string
              preemptMinRuntime:
                description: |-
                  PreemptMinRuntime is how long after its start a group is safe from work
                  of higher priority in its own queue. Absent inherits; "0s" does not.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s or 1h30m
                  rule: self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) == duration(self)
              priority:
                description: |-
                  Priority ranks the queue among its siblings: higher gets surplus first
                  and is reclaimed from last. Absent means 100.
                type: integer
              reclaimMinRuntime:
                description: |-
                  ReclaimMinRuntime is how long after its start a group is safe from other
                  queues. Absent inherits; "0s" does not.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s or 1h30m
                  rule: self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) == duration(self)
              resources:
                description: Resources is required. A resource that it leaves out
                  has a limit of 0.
                properties:
                  cpu:
                    description: CPU is counted in millicores.
                    properties:
                      limit:
                        description: |-
                          Limit is the most that the queue may hold, or -1 for no bound. A limit of
                          0 refuses every pod that asks for the resource.
                        type: number
                        x-kubernetes-validations:
                        - message: must be 0 or more, or -1 for unlimited
                          rule: self >= 0.0 || self == -1.0
                      overQuotaWeight:
                        description: |-
                          OverQuotaWeight is the queue's part, against its siblings' weights, of
                          what remains when quotas are met.
                        minimum: 0
                        type: number
                      quota:
                        description: Quota is the guaranteed amount, or -1 for no
                          bound.
                        type: number
                        x-kubernetes-validations:
                        - message: must be 0 or more, or -1 for unlimited
                          rule: self >= 0.0 || self == -1.0
                    type: object
                  gpu:
                    description: GPU is counted in devices, and may be fractional.
                    properties:
                      limit:
                        description: |-
                          Limit is the most that the queue may hold, or -1 for no bound. A limit of
                          0 refuses every pod that asks for the resource.
                        type: number
                        x-kubernetes-validations:
                        - message: must be 0 or more, or -1 for unlimited
                          rule: self >= 0.0 || self == -1.0
                      overQuotaWeight:
                        description: |-
                          OverQuotaWeight is the queue's part, against its siblings' weights, of
                          what remains when quotas are met.
                        minimum: 0
                        type: number
                      quota:
                        description: Quota is the guaranteed amount, or -1 for no
                          bound.
                        type: number
                        x-kubernetes-validations:
                        - message: must be 0 or more, or -1 for unlimited
                          rule: self >= 0.0 || self == -1.0
                    type: object
                  memory:
                    description: Memory is counted in megabytes of 1,000,000 bytes.
                    properties:
                      limit:
                        description: |-
                          Limit is the most that the queue may hold, or -1 for no bound. A limit of
                          0 refuses every pod that asks for the resource.
                        type: number
                        x-kubernetes-validations:
                        - message: must be 0 or more, or -1 for unlimited
                          rule: self >= 0.0 || self == -1.0
                      overQuotaWeight:
                        description: |-
                          OverQuotaWeight is the queue's part, against its siblings' weights, of
                          what remains when quotas are met.
                        minimum: 0
                        type: number
                      quota:
                        description: Quota is the guaranteed amount, or -1 for no
                          bound.
                        type: number
                        x-kubernetes-validations:
                        - message: must be 0 or more, or -1 for unlimited
                          rule: self >= 0.0 || self == -1.0
                    type: object
                type: object
            type: object
            x-kubernetes-validations:
            - message: resources must be specified
              rule: has(self.resources)
          status:
            description: |-
              QueueStatus sums the groups in a queue and in all queues below it. Amounts
              are ordinary Kubernetes quantities, unlike those of the spec.
            properties:
              allocated:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Allocated is what placed pods hold.
                type: object
              allocatedNonPreemptible:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: AllocatedNonPreemptible is the part of Allocated that
                  cannot be evicted.
                type: object
              childQueues:
                description: ChildQueues names the queues directly below this one.
                items:
                  type: string
                type: array
              conditions:
                description: |-
                  Conditions flag a queue that is cut off from its tree (Orphan), or that
                  holds or promises more than it may (OverQuota). Each is present only while true.
                items:
                  description: QueueCondition is an observation about a queue.
                  properties:
                    lastProbeTime:
                      format: date-time
                      type: string
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              requested:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Requested is what waiting and placed pods ask for.
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.parentQueue
          message: a queue cannot be its own parent
          rule: '!has(self.spec.parentQueue) || self.spec.parentQueue != self.metadata.name'
    served: true
    storage: true
    subresources:
      status: {}
