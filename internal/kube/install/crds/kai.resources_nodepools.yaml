---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodepools.kai.resources
spec:
  group: kai.resources
  names:
    kind: NodePool
    listKind: NodePoolList
    plural: nodepools
    shortNames:
    - np
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.labelKey
      name: Label
      type: string
    - jsonPath: .spec.labelValue
      name: Value
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodePool is the set of nodes that carry one label. Each pool has its own
          queues. The pool "default" has all other nodes, and needs no object.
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
            description: NodePoolSpec says which nodes a pool has, and how work is
              placed on them.
            properties:
              labelKey:
                description: LabelKey is the node label that selects the pool's nodes.
                maxLength: 317
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              labelValue:
                description: LabelValue is the value that the label must have. No
                  two pools may have the same pair.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              preferredNetworkTopologyName:
                description: |-
                  PreferredNetworkTopologyName names a Topology. A workload with no constraint
                  of its own prefers to share a domain at that topology's narrowest level.
                type: string
              schedulingShardConfig:
                description: SchedulingShardConfig overrides the scheduler's settings
                  in this pool.
                properties:
                  actions:
                    additionalProperties:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    description: Actions is not honoured.
                    type: object
                  args:
                    additionalProperties:
                      type: string
                    description: Args is not honoured.
                    type: object
                  minRuntime:
                    description: MinRuntime applies to work under queues that set
                      none.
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
                  placementStrategy:
                    description: |-
                      PlacementStrategy chooses among the nodes that fit a pod: binpack takes the
                      fullest and spread the emptiest.
                    properties:
                      cpu:
                        description: CPU is for all others.
                        enum:
                        - binpack
                        - spread
                        type: string
                      gpu:
                        description: GPU is for pods that ask for GPUs.
                        enum:
                        - binpack
                        - spread
                        type: string
                    type: object
                  plugins:
                    additionalProperties:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    description: Plugins is not honoured.
                    type: object
                  queueDepthPerAction:
                    additionalProperties:
                      type: integer
                    description: QueueDepthPerAction is not honoured.
                    type: object
                  timeBasedFairShare:
                    description: TimeBasedFairShare is not honoured.
                    properties:
                      enabled:
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
            type: object
          status:
            description: NodePoolStatus says which nodes a pool has now.
            properties:
              conditions:
                description: |-
                  Conditions are Invalid, SettingsIgnored, NodeTopologyMismatch and
                  ProjectReferencesExist. Each is present only while true.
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
                description: Message repeats the conditions, and names the nodes that
                  wait to join or leave.
                type: string
              nodes:
                items:
                  description: PoolNode is one of a pool's nodes.
                  properties:
                    name:
                      type: string
                    status:
                      description: Status is Ready or Unschedulable.
                      type: string
                    topologyMismatch:
                      description: TopologyMismatch says that the node lacks a label
                        of the pool's preferred topology.
                      type: boolean
                  type: object
                type: array
              phase:
                description: Phase is Ready, Empty, Unschedulable or Deleting.
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 63 characters
          rule: size(self.metadata.name) <= 63
        - message: labelKey and labelValue must be empty on the default pool, and
            set on any other
          rule: '[self.?spec.?labelKey.orValue(""), self.?spec.?labelValue.orValue("")].all(text,
            (size(text) == 0) == (self.metadata.name == ''default''))'
    served: true
    storage: true
    subresources:
      status: {}
