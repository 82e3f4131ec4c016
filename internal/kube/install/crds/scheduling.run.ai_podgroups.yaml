---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: podgroups.scheduling.run.ai
spec:
  group: scheduling.run.ai
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    shortNames:
    - pg
    singular: podgroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.queue
      name: Queue
      type: string
    - jsonPath: .spec.minMember
      name: Min
      type: integer
    - jsonPath: .spec.priorityClassName
      name: Class
      type: string
    - jsonPath: .status.resourcesStatus.allocated.nvidia\.com/gpu
      name: GPUs
      type: string
    - jsonPath: .status.schedulingConditions[-1:].reasons[0].reason
      name: Waiting
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.schedulingConditions[-1:].reasons[0].message
      name: Message
      priority: 1
      type: string
    name: v2alpha2
    schema:
      openAPIV3Schema:
        description: |-
          PodGroup is a set of pods that are scheduled as one workload. A pod joins
          with the annotation pod-group-name.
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
            description: PodGroupSpec says who pays for a group and which of its pods
              must start together.
            properties:
              markUnschedulable:
                description: |-
                  MarkUnschedulable, if false, keeps the condition PodScheduled=False off
                  the group's waiting pods. Absent means true.
                type: boolean
              minMember:
                description: |-
                  MinMember is how many pods must start together. Absent means 1, and 0
                  means no gang. It is ignored when there are subgroups.
                format: int32
                minimum: 0
                type: integer
              minSubGroup:
                description: |-
                  MinSubGroup is how many top-level subgroups must reach their own
                  minimum. Absent means all.
                format: int32
                minimum: 0
                type: integer
              preemptibility:
                description: |-
                  Preemptibility says whether the group may be evicted. Absent means that
                  it may if its priority is below 100.
                enum:
                - preemptible
                - non-preemptible
                - semi-preemptible
                type: string
              preemptionDelay:
                description: |-
                  PreemptionDelay is how long the group waits, after its creation or last
                  eviction, before it may evict others.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s or 1h30m
                  rule: self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) == duration(self)
              priorityClassName:
                description: |-
                  PriorityClassName ranks the group within its queue. An absent or unknown
                  class counts as the cluster's default class, or else as 50.
                type: string
              queue:
                description: Queue names a leaf Queue. A group without one is not
                  scheduled.
                type: string
              safeToDisrupt:
                description: SafeToDisrupt says whether the group may be moved to
                  make room for another.
                type: boolean
              schedulingBackoff:
                description: |-
                  SchedulingBackoff, if 1, gives up on the group once its node pool has
                  refused it, until it names another pool. Absent or -1 keeps trying.
                format: int32
                type: integer
              stalenessGracePeriod:
                description: |-
                  StalenessGracePeriod is how long the group may run below its minimum
                  before its remaining pods are evicted. Absent means 60s; negative means for ever.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s or 1h30m
                  rule: self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) == duration(self)
              subGroups:
                description: SubGroups divide the pods into a tree of roles, each
                  with its own minimum.
                items:
                  description: |-
                    SubGroup is one node in a group's tree of roles. A pod joins a leaf with the
                    label kai.scheduler/subgroup-name.
                  properties:
                    minMember:
                      description: |-
                        MinMember is how many of a leaf's pods must start together. A leaf needs
                        it, and no other subgroup may have it.
                      format: int32
                      minimum: 0
                      type: integer
                    minSubGroup:
                      description: |-
                        MinSubGroup is how many children must reach their own minimum. Absent
                        means all. A leaf may not have it.
                      format: int32
                      minimum: 0
                      type: integer
                    name:
                      description: Name is a DNS label, unique in the group.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    parent:
                      description: Parent names the subgroup above this one. Absent
                        means top level.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    topologyConstraint:
                      description: TopologyConstraint keeps the subgroup's pods close
                        together.
                      properties:
                        preferredTopologyLevel:
                          description: PreferredTopologyLevel is the level at which
                            they share one if they can.
                          type: string
                        requiredTopologyLevel:
                          description: RequiredTopologyLevel is the level at which
                            all pods must share a domain.
                          type: string
                        topology:
                          description: Topology names a Topology. Without it the levels
                            cannot be met.
                          type: string
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set minMember or minSubGroup, not both
                    rule: '!(has(self.minMember) && has(self.minSubGroup))'
                  - message: a subgroup cannot be its own parent
                    rule: '!has(self.parent) || self.parent != self.name'
                maxItems: 65536
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              topologyConstraint:
                description: TopologyConstraint keeps the group's pods close together.
                properties:
                  preferredTopologyLevel:
                    description: PreferredTopologyLevel is the level at which they
                      share one if they can.
                    type: string
                  requiredTopologyLevel:
                    description: RequiredTopologyLevel is the level at which all pods
                      must share a domain.
                    type: string
                  topology:
                    description: Topology names a Topology. Without it the levels
                      cannot be met.
                    type: string
                type: object
            type: object
            x-kubernetes-validations:
            - message: set minMember or minSubGroup, not both
              rule: '!(has(self.minMember) && has(self.minSubGroup))'
          status:
            description: PodGroupStatus is what a group holds and, if it waits, why.
            properties:
              conditions:
                description: Conditions are kept for other controllers. Allot does
                  not write them.
                items:
                  description: PodGroupCondition is an observation about a group.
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
                    transitionID:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              resourcesStatus:
                description: ResourcesStatus sums the group's pods.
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
              schedulingConditions:
                description: |-
                  SchedulingConditions say why the group waits: one for each node pool that
                  refused it, newest last.
                items:
                  description: SchedulingCondition is one node pool's verdict on a
                    waiting group.
                  properties:
                    lastTransitionTime:
                      description: LastTransitionTime is when Message last changed.
                      format: date-time
                      type: string
                    message:
                      description: Message sums up Reasons.
                      type: string
                    nodePool:
                      description: NodePool is the group's pool, or "default".
                      type: string
                    reason:
                      description: Reason is "Unschedulable". Reasons has the causes.
                      type: string
                    reasons:
                      description: Reasons are the causes of the wait.
                      items:
                        description: Reason is one cause of a wait.
                        properties:
                          details:
                            description: Details holds the figures behind OverLimit
                              and NonPreemptibleOverQuota.
                            properties:
                              queueDetails:
                                description: QueueDetails compares a group with the
                                  queue that refused it.
                                properties:
                                  name:
                                    description: Name is the queue that refused, which
                                      may be above the group's own.
                                    type: string
                                  podGroupRequestedNonPreemptibleResources:
                                    additionalProperties:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    description: ResourceList is a set of (resource
                                      name, quantity) pairs.
                                    type: object
                                  podGroupRequestedResources:
                                    additionalProperties:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    description: ResourceList is a set of (resource
                                      name, quantity) pairs.
                                    type: object
                                  queueAllocatedNonPreemptibleResources:
                                    additionalProperties:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    description: ResourceList is a set of (resource
                                      name, quantity) pairs.
                                    type: object
                                  queueAllocatedResources:
                                    additionalProperties:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    description: ResourceList is a set of (resource
                                      name, quantity) pairs.
                                    type: object
                                  queueDeservedResources:
                                    additionalProperties:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    description: QueueDeservedResources is the queue's
                                      quota.
                                    type: object
                                  queueRequestedResources:
                                    additionalProperties:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    description: ResourceList is a set of (resource
                                      name, quantity) pairs.
                                    type: object
                                  queueResourceLimits:
                                    additionalProperties:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    description: ResourceList is a set of (resource
                                      name, quantity) pairs.
                                    type: object
                                type: object
                            type: object
                          message:
                            description: Message is a sentence for people.
                            type: string
                          reason:
                            description: Reason is a code for programs to match on.
                              New codes may appear.
                            type: string
                        type: object
                      type: array
                    status:
                      description: Status is "True".
                      type: string
                    transitionID:
                      description: TransitionID is a decimal number that rises whenever
                        Message changes.
                      type: string
                    type:
                      description: Type is UnschedulableOnNodePool.
                      type: string
                  type: object
                type: array
              schedulingState:
                description: SchedulingState is what the scheduler has settled about
                  the group.
                properties:
                  corePods:
                    description: CorePods names the pods of a semi-preemptible group
                      that cannot be evicted.
                    items:
                      type: string
                    type: array
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
