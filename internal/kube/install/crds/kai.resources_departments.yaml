---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: departments.kai.resources
spec:
  group: kai.resources
  names:
    kind: Department
    listKind: DepartmentList
    plural: departments
    singular: department
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.parent
      name: Parent
      type: string
    - jsonPath: .status.conditions[?(@.type=="QueuesReady")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[-1:].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Department is a group of projects, or of other departments, that share its
          queues. It has no namespace and runs nothing.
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
            description: DepartmentSpec is a department's place in the tree, and what
              its projects may use together.
            properties:
              parent:
                description: Parent names the department above this one. They nest
                  at most seven deep.
                maxLength: 63
                type: string
              queues:
                description: Queues has one entry for each node pool in which the
                  department bounds its projects.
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
          status:
            description: DepartmentStatus says whether a department can be used.
            properties:
              conditions:
                description: Conditions are QueuesReady and, where they apply, LimitsUsable,
                  QuotaFits and DepartmentDeletionBlocked.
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
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 63 characters
          rule: size(self.metadata.name) <= 63
        - fieldPath: .spec.parent
          message: a department cannot be its own parent
          rule: self.?spec.?parent.orValue("") != self.metadata.name
    served: true
    storage: true
    subresources:
      status: {}
