---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: projects.kai.resources
spec:
  group: kai.resources
  names:
    kind: Project
    listKind: ProjectList
    plural: projects
    singular: project
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.parent
      name: Department
      type: string
    - jsonPath: .status.quotaStatus.allocated.nvidia\.com/gpu
      name: GPUs
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'Project is a team: a namespace, and the queues that pay for
          all work in it.'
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
            description: ProjectSpec says where a project's work lives, and what it
              may use.
            properties:
              defaultNodePools:
                description: |-
                  DefaultNodePools are tried in order for a workload that names no pool. Absent
                  means the default pool or, if the project has no queue there, all of its pools.
                items:
                  maxLength: 63
                  type: string
                maxItems: 256
                type: array
              deletionType:
                description: DeletionType, if Blocking, makes the project's deletion
                  wait until its queues have no work.
                enum:
                - ""
                - Blocking
                type: string
              enforceKaiScheduler:
                description: EnforceKaiScheduler keeps new pods in the namespace from
                  using another scheduler.
                type: boolean
              namespace:
                description: Namespace names an existing namespace to adopt. Absent
                  has kai-<name> created.
                maxLength: 63
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                type: string
              parent:
                description: Parent names the project's department. Absent means top
                  level.
                type: string
              queues:
                description: Queues has one entry for each node pool that the project
                  may use.
                items:
                  description: QueueEntry describes the Queue that a project or department
                    has in one node pool.
                  properties:
                    minRuntime:
                      description: MinRuntime is inherited from the department, and
                        then from the pool.
                      properties:
                        preemptMinRuntime:
                          description: PreemptMinRuntime holds against work of higher
                            priority in the same queue.
                          maxLength: 64
                          pattern: ^(0|([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h|d|w))+)$
                          type: string
                        reclaimMinRuntime:
                          description: ReclaimMinRuntime holds against other queues.
                          maxLength: 64
                          pattern: ^(0|([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h|d|w))+)$
                          type: string
                      type: object
                    name:
                      description: |-
                        Name is the Queue's. Absent means <owner>-<pool>, or <owner> in the default
                        pool. A name that another Queue has gets a suffix.
                      maxLength: 253
                      pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                      type: string
                    nodepool:
                      description: NodePool names a NodePool, or is "default".
                      maxLength: 63
                      minLength: 1
                      type: string
                    priority:
                      description: Priority ranks the queue among its siblings. Absent
                        means 100.
                      type: integer
                    resources:
                      description: Resources that are left out have a limit of 0.
                      properties:
                        cpu:
                          description: CPU is counted in millicores.
                          properties:
                            deserved:
                              description: 'Deserved is the Queue''s quota: the guaranteed
                                amount, or -1 for no bound.'
                              type: number
                              x-kubernetes-validations:
                              - message: must be 0 or more, or -1 for unlimited
                                rule: self >= 0.0 || self == -1.0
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
                          type: object
                        gpu:
                          description: GPU is counted in devices, and may be fractional.
                          properties:
                            deserved:
                              description: 'Deserved is the Queue''s quota: the guaranteed
                                amount, or -1 for no bound.'
                              type: number
                              x-kubernetes-validations:
                              - message: must be 0 or more, or -1 for unlimited
                                rule: self >= 0.0 || self == -1.0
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
                          type: object
                        memory:
                          description: Memory is counted in megabytes of 1,000,000
                            bytes.
                          properties:
                            deserved:
                              description: 'Deserved is the Queue''s quota: the guaranteed
                                amount, or -1 for no bound.'
                              type: number
                              x-kubernetes-validations:
                              - message: must be 0 or more, or -1 for unlimited
                                rule: self >= 0.0 || self == -1.0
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
                          type: object
                      type: object
                  required:
                  - nodepool
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - nodepool
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - fieldPath: .defaultNodePools
              message: each default node pool needs an entry in queues
              rule: '!has(self.defaultNodePools) || self.defaultNodePools.all(pool,
                has(self.queues) && self.queues.exists(queue, queue.nodepool == pool))'
          status:
            description: ProjectStatus says whether a project can be used, and sums
              its work.
            properties:
              conditions:
                description: |-
                  Conditions are NamespaceReady and QueuesReady, and where they apply,
                  SchedulerEnforced, LimitsUsable, QuotaFits and ProjectDeletionBlocked.
                items:
                  description: Condition is an observation about a project, department
                    or node pool.
                  properties:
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
              message:
                type: string
              namespace:
                description: Namespace is the one that the project has.
                type: string
              nodePoolsQuotaStatuses:
                description: NodePoolsQuotaStatuses repeats the status of each of
                  the project's Queues.
                items:
                  description: PoolQuotaStatus is the status of a project's Queue
                    in one node pool.
                  properties:
                    nodePoolName:
                      type: string
                    queueStatus:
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
                          description: AllocatedNonPreemptible is the part of Allocated
                            that cannot be evicted.
                          type: object
                        childQueues:
                          description: ChildQueues names the queues directly below
                            this one.
                          items:
                            type: string
                          type: array
                        conditions:
                          description: |-
                            Conditions flag a queue that is cut off from its tree (Orphan), or that
                            holds or promises more than it may (OverQuota). Each is present only while true.
                          items:
                            description: QueueCondition is an observation about a
                              queue.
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
                          description: Requested is what waiting and placed pods ask
                            for.
                          type: object
                      type: object
                  type: object
                type: array
              phase:
                description: Phase is NotReady if the project cannot be used as written,
                  or else Ready. Message says all that is amiss.
                type: string
              quotaStatus:
                description: QuotaStatus sums them.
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
                    description: AllocatedNonPreemptible is the part of Allocated
                      that cannot be evicted.
                    type: object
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
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
