---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: sandboxpools.sandbox.allot.sh
spec:
  group: sandbox.allot.sh
  names:
    kind: SandboxPool
    listKind: SandboxPoolList
    plural: sandboxpools
    singular: sandboxpool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workers
      name: Workers
      type: integer
    - jsonPath: .status.readyWorkers
      name: Ready
      type: integer
    - jsonPath: .spec.queue
      name: Queue
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          SandboxPool keeps warm workers for the templates that name it as their pool.
          It takes effect only in the gateway's namespace.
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
            description: SandboxPoolSpec describes a pool's workers.
            properties:
              nodeSelector:
                additionalProperties:
                  type: string
                type: object
              priorityClassName:
                default: train
                description: PriorityClassName decides whether they may go past the
                  queue's quota, and be reclaimed.
                type: string
              queue:
                description: Queue pays for them.
                type: string
              resourceClaims:
                description: ResourceClaims give each worker GPUs by dynamic resource
                  allocation.
                items:
                  description: |-
                    PodResourceClaim references exactly one ResourceClaim, either directly
                    or by naming a ResourceClaimTemplate which is then turned into a ResourceClaim
                    for the pod.

                    It adds a name to it that uniquely identifies the ResourceClaim inside the Pod.
                    Containers that need access to the ResourceClaim reference it with this name.

                    When the DRAWorkloadResourceClaims feature gate is enabled and this Pod
                    belongs to a PodGroup, a PodResourceClaim is matched to a
                    PodGroupResourceClaim if all of their fields are equal (Name,
                    ResourceClaimName, and ResourceClaimTemplateName). A matched claim references
                    a single ResourceClaim shared across all Pods in the PodGroup, reserved for
                    the PodGroup in ResourceClaimStatus.ReservedFor rather than for individual
                    Pods.
                  properties:
                    name:
                      description: |-
                        Name uniquely identifies this resource claim inside the pod.
                        This must be a DNS_LABEL.
                      type: string
                    resourceClaimName:
                      description: |-
                        ResourceClaimName is the name of a ResourceClaim object in the same
                        namespace as this pod.

                        Exactly one of ResourceClaimName and ResourceClaimTemplateName must
                        be set.
                      type: string
                    resourceClaimTemplateName:
                      description: |-
                        ResourceClaimTemplateName is the name of a ResourceClaimTemplate
                        object in the same namespace as this pod.

                        The template will be used to create a new ResourceClaim, which will
                        be bound to this pod. When this pod is deleted, the ResourceClaim
                        will also be deleted. The pod name and resource name, along with a
                        generated component, will be used to form a unique name for the
                        ResourceClaim, which will be recorded in pod.status.resourceClaimStatuses.

                        When the DRAWorkloadResourceClaims feature gate is enabled and the pod
                        belongs to a PodGroup that defines a PodGroupResourceClaim with the same
                        Name and ResourceClaimTemplateName, this PodResourceClaim resolves to the
                        ResourceClaim generated for the PodGroup. All pods in the group that
                        define an equivalent PodResourceClaim matching the
                        PodGroupResourceClaim's Name and ResourceClaimTemplateName share the same
                        generated ResourceClaim. ResourceClaims generated for a PodGroup are
                        owned by the PodGroup and their lifecycles are tied to the PodGroup
                        instead of any individual pod.

                        This field is immutable and no changes will be made to the
                        corresponding ResourceClaim by the control plane after creating the
                        ResourceClaim.

                        Exactly one of ResourceClaimName and ResourceClaimTemplateName must
                        be set.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              resources:
                description: Resources are those of each worker, and must limit its
                  memory. Its awake sandboxes share three quarters of that.
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims,
                      that are used by this container.

                      This field depends on the
                      DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: |-
                            Name must match the name of one entry in pod.spec.resourceClaims of
                            the Pod where this field is used. It makes that resource available
                            inside a container.
                          type: string
                        request:
                          description: |-
                            Request is the name chosen for a request in the referenced claim.
                            If empty, everything from the claim is made available, otherwise
                            only the result of this request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Limits describes the maximum amount of compute resources allowed.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Requests describes the minimum amount of compute resources required.
                      If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                      otherwise to an implementation-defined value. Requests cannot exceed Limits.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                type: object
              runtimeClassName:
                type: string
              tolerations:
                items:
                  description: |-
                    The pod this Toleration is attached to tolerates any taint that matches
                    the triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: |-
                        Effect indicates the taint effect to match. Empty means match all taint effects.
                        When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: |-
                        Key is the taint key that the toleration applies to. Empty means match all taint keys.
                        If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                      type: string
                    operator:
                      description: |-
                        Operator represents a key's relationship to the value.
                        Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                        Exists is equivalent to wildcard for value, so that a pod can
                        tolerate all taints of a particular category.
                        Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                      type: string
                    tolerationSeconds:
                      description: |-
                        TolerationSeconds represents the period of time the toleration (which must be
                        of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                        it is not set, which means tolerate the taint forever (do not evict). Zero and
                        negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: |-
                        Value is the taint value the toleration matches to.
                        If the operator is Exists, the value should be empty, otherwise just a regular string.
                      type: string
                  type: object
                type: array
              workers:
                default: 1
                description: Workers is how many to keep, as far as the queue allows.
                format: int32
                minimum: 0
                type: integer
            required:
            - resources
            type: object
          status:
            description: SandboxPoolStatus counts a pool's workers.
            properties:
              message:
                description: Message says why the workers cannot be made, if they
                  cannot.
                type: string
              readyWorkers:
                format: int32
                type: integer
              workers:
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must have at most 63 characters, and no dot
          rule: self.metadata.name.matches('^[-a-z0-9]{1,63}$')
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.workers
        statusReplicasPath: .status.workers
      status: {}
