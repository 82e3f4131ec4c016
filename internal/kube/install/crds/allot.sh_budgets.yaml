---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: budgets.allot.sh
spec:
  group: allot.sh
  names:
    kind: Budget
    listKind: BudgetList
    plural: budgets
    singular: budget
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.percent
      name: Percent
      type: number
    - jsonPath: .status.allottedHours
      name: Allotted
      type: number
    - jsonPath: .status.owedHours
      name: Owed
      type: number
    - jsonPath: .status.usedHours
      name: Used
      type: number
    - jsonPath: .status.standing
      name: Standing
      type: number
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.queues
      name: Queues
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Budget gives a part of its parent's GPU time to the Queue of
          the same name, or to each queue of a project or department.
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
            description: BudgetSpec says how much time a queue gets, and on what terms.
            properties:
              department:
                description: Department names a Department, whose queue in every node
                  pool is covered.
                maxLength: 63
                type: string
              maxMinRuntime:
                description: MaxMinRuntime is the longest contract that a workload
                  may ask for. It is inherited, and is 8h at the top.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s or 1h30m
                  rule: self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) == duration(self)
              percent:
                description: |-
                  Percent is the queue's part of its parent's GPU time, or at the top of its pool's.
                  It does not cap the GPUs held at once.
                maximum: 100
                minimum: 0
                type: number
              project:
                description: Project names a Project, whose queue in every node pool
                  is covered.
                maxLength: 63
                type: string
              window:
                description: Window is how far back time counts, from 1h to 744h.
                  It is inherited from the Budgets above, and is 168h at the top.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s or 1h30m
                  rule: self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')
                    && duration(self) == duration(self)
            required:
            - percent
            type: object
            x-kubernetes-validations:
            - message: set project or department, not both
              rule: '!(has(self.project) && has(self.department))'
          status:
            description: BudgetStatus says where a budget stands. Hours are GPU-hours
              within the window, summed over its queues.
            properties:
              allottedHours:
                description: AllottedHours is what the budget has given.
                type: number
              conditions:
                description: Conditions has one of the type Valid.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              freeHours:
                description: FreeHours is what work without a contract has held. It
                  is not charged.
                type: number
              owedHours:
                description: OwedHours is, hour by hour, the smaller of what was allotted
                  and what work with a contract asked for.
                type: number
              queues:
                description: Queues are those of its project or department that it
                  funds.
                items:
                  type: string
                type: array
              standing:
                description: Standing is UsedHours over AllottedHours. Among siblings,
                  the lower goes first.
                type: number
              usedHours:
                description: UsedHours is what work with a contract has held.
                type: number
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
