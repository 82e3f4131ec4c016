---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: kartas.run.ai
spec:
  group: run.ai
  names:
    kind: Karta
    listKind: KartaList
    plural: kartas
    shortNames:
    - krt
    singular: karta
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.structureDefinition.rootComponent.kind.kind
      name: Framework
      type: string
    - jsonPath: .spec.structureDefinition.rootComponent.name
      name: Root Component
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Karta is a workload map: it says where one kind of workload keeps its pod
          templates, replica counts and status, and which of its pods start together.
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
            description: KartaSpec is the map itself. Fields that Allot does not know
              are kept and ignored.
            properties:
              experimental:
                description: Experimental marks a map that is not used.
                type: boolean
              grouping:
                description: Grouping is Allot's addition to the format. It replaces
                  the instructions.
                properties:
                  defaultPriorityClass:
                    description: DefaultPriorityClass applies when the workload names
                      no class. Absent means train.
                    type: string
                  delegate:
                    description: |-
                      Delegate passes over this kind: the next object down the chain of owners
                      is the workload, and inherits the labels and annotations that it lacks.
                    type: boolean
                  namePath:
                    description: |-
                      NamePath runs on a pod and yields its group's name. $name is the usual
                      name, which null keeps, and $uid is the UID of the group's owner.
                    type: string
                  perPod:
                    description: PerPod gives each pod a group of its own.
                    type: boolean
                  shapePath:
                    description: |-
                      ShapePath runs on the source, or else the workload, and yields these fields
                      of a PodGroup's spec: minMember, minSubGroup, subGroups, topologyConstraint
                      and priorityClassName. $workload is the workload, and $traits lists the
                      distinct traits of the group's pods.
                    type: string
                  source:
                    description: Source names another object that describes a pod's
                      group.
                    properties:
                      givesSettings:
                        description: |-
                          GivesSettings reads the queue, priority and so on from its labels and
                          annotations, and not from the workload's.
                        type: boolean
                      kind:
                        description: Kind is a kind of Kubernetes object. The core
                          group is "".
                        properties:
                          group:
                            type: string
                          kind:
                            type: string
                          version:
                            type: string
                        type: object
                      namePath:
                        description: NamePath runs on a pod and yields the object's
                          name, or null for none.
                        type: string
                      ownsGroup:
                        description: OwnsGroup makes one group for each such object,
                          named after it.
                        type: boolean
                    required:
                    - kind
                    - namePath
                    type: object
                  subGroupPath:
                    description: |-
                      SubGroupPath runs on a pod and yields its subgroup, or null. $shape is what
                      ShapePath yielded, which may have further fields for use here.
                    type: string
                  traitPath:
                    description: TraitPath runs on a pod and yields what, if anything,
                      ShapePath needs to know of it.
                    type: string
                type: object
              optimizationInstructions:
                description: OptimizationInstructions say which components start together.
                properties:
                  gangScheduling:
                    description: GangScheduling says which components start together.
                    properties:
                      podGroup:
                        description: PodGroup makes the whole workload one group.
                          It beats PodGroups.
                        properties:
                          name:
                            type: string
                          subGroups:
                            items:
                              description: SubGroup holds the pods of a component
                                and of those below it.
                              properties:
                                componentName:
                                  type: string
                                topology:
                                  description: Topology keeps pods close together.
                                  properties:
                                    preferredTopologyLevel:
                                      type: string
                                    requiredTopologyLevel:
                                      type: string
                                    topologyName:
                                      type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          topology:
                            description: Topology keeps pods close together.
                            properties:
                              preferredTopologyLevel:
                                type: string
                              requiredTopologyLevel:
                                type: string
                              topologyName:
                                type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      podGroups:
                        description: PodGroups makes one group for each distinct key
                          that the pods yield.
                        items:
                          description: KeyedGang lists components whose pods share
                            a group if they yield the same keys.
                          properties:
                            members:
                              items:
                                description: Member is a component in a KeyedGang.
                                  Its expressions run on a pod.
                                properties:
                                  componentName:
                                    type: string
                                  filters:
                                    description: Filters must all yield true.
                                    items:
                                      type: string
                                    type: array
                                  groupByKeyPaths:
                                    items:
                                      type: string
                                    type: array
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            name:
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              structureDefinition:
                description: StructureDefinition lists the workload's components.
                properties:
                  additionalChildKinds:
                    description: AdditionalChildKinds are other kinds that the workload
                      creates.
                    items:
                      description: Kind is a kind of Kubernetes object. The core group
                        is "".
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        version:
                          type: string
                      type: object
                    type: array
                  childComponents:
                    description: ChildComponents each name the one above them.
                    items:
                      description: Component is one role in a workload, such as its
                        workers.
                      properties:
                        instanceIdPath:
                          description: |-
                            InstanceIDPath yields a name for each instance of a component that is kept
                            in a list or map. Its other expressions then yield one result for each.
                          type: string
                        kind:
                          description: Kind is the kind of the component's objects.
                            The root must have one.
                          properties:
                            group:
                              type: string
                            kind:
                              type: string
                            version:
                              type: string
                          type: object
                        name:
                          description: Name is unique in the map.
                          type: string
                        ownerRef:
                          description: OwnerRef names the component above this one.
                          type: string
                        podSelector:
                          description: PodSelector recognises the component's pods.
                          properties:
                            componentInstanceSelector:
                              description: ComponentInstanceSelector says which instance
                                a pod is in.
                              properties:
                                idPath:
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            componentTypeSelector:
                              description: ComponentTypeSelector says whether a pod
                                is in the component.
                              properties:
                                keyPath:
                                  description: KeyPath must yield Value or, if there
                                    is none, anything but null.
                                  type: string
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                                value:
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            replicaSelector:
                              description: ReplicaSelector says which copy of a repeated
                                component a pod is in.
                              properties:
                                keyPath:
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        scaleDefinition:
                          description: ScaleDefinition locates the replica counts.
                          properties:
                            maxReplicasPath:
                              type: string
                            minReplicasPath:
                              type: string
                            replicasPath:
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        specDefinition:
                          description: SpecDefinition locates the pod template.
                          properties:
                            fragmentedPodSpecDefinition:
                              description: Fragments locates the fields of a pod that
                                are spread over a workload.
                              properties:
                                annotationsPath:
                                  type: string
                                containerPath:
                                  description: ContainerPath yields the main container,
                                    if it is kept apart from the others.
                                  type: string
                                containersPath:
                                  type: string
                                imagePath:
                                  description: ImagePath yields the main container's
                                    image.
                                  type: string
                                labelsPath:
                                  type: string
                                nodeAffinityPath:
                                  type: string
                                podAffinityPath:
                                  type: string
                                priorityClassNamePath:
                                  type: string
                                resourceClaimsPath:
                                  type: string
                                resourcesPath:
                                  description: ResourcesPath yields the main container's
                                    resources.
                                  type: string
                                schedulerNamePath:
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            metadataPath:
                              type: string
                            podSpecPath:
                              type: string
                            podTemplateSpecPath:
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        statusDefinition:
                          description: StatusDefinition reads the workload's phases.
                            The root must have one.
                          properties:
                            conditionsDefinition:
                              description: ConditionsDefinition locates its conditions.
                              properties:
                                messageFieldName:
                                  type: string
                                path:
                                  type: string
                                reasonFieldName:
                                  type: string
                                statusFieldName:
                                  type: string
                                typeFieldName:
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            phaseDefinition:
                              description: PhaseDefinition locates the workload's
                                own word for its phase.
                              properties:
                                path:
                                  type: string
                              type: object
                            statusMappings:
                              additionalProperties:
                                items:
                                  description: Matcher holds if all of its parts do.
                                  properties:
                                    byConditions:
                                      items:
                                        description: ConditionMatch asks for a condition.
                                          An empty status or reason matches any.
                                        properties:
                                          reason:
                                            type: string
                                          status:
                                            type: string
                                          type:
                                            type: string
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    byExpression:
                                      description: ExpressionMatch asks for an expression's
                                        first result, as text, to be the expected
                                        one.
                                      properties:
                                        expectedResult:
                                          type: string
                                        expression:
                                          type: string
                                      type: object
                                    byPhase:
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              description: StatusMappings lists, under keys such as
                                "running", the matchers of which any one gives that
                                phase.
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        suspendDefinition:
                          description: SuspendDefinition says how the workload is
                            suspended and resumed.
                          properties:
                            resumeActions:
                              items:
                                description: Action sets a field.
                                properties:
                                  path:
                                    type: string
                                  value:
                                    description: Value is JSON, such as "true". The
                                      value "null" removes the field.
                                    type: string
                                type: object
                              type: array
                            suspendActions:
                              items:
                                description: Action sets a field.
                                properties:
                                  path:
                                    type: string
                                  value:
                                    description: Value is JSON, such as "true". The
                                      value "null" removes the field.
                                    type: string
                                type: object
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  rootComponent:
                    description: RootComponent is the workload itself.
                    properties:
                      instanceIdPath:
                        description: |-
                          InstanceIDPath yields a name for each instance of a component that is kept
                          in a list or map. Its other expressions then yield one result for each.
                        type: string
                      kind:
                        description: Kind is the kind of the component's objects.
                          The root must have one.
                        properties:
                          group:
                            type: string
                          kind:
                            type: string
                          version:
                            type: string
                        type: object
                      name:
                        description: Name is unique in the map.
                        type: string
                      ownerRef:
                        description: OwnerRef names the component above this one.
                        type: string
                      podSelector:
                        description: PodSelector recognises the component's pods.
                        properties:
                          componentInstanceSelector:
                            description: ComponentInstanceSelector says which instance
                              a pod is in.
                            properties:
                              idPath:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          componentTypeSelector:
                            description: ComponentTypeSelector says whether a pod
                              is in the component.
                            properties:
                              keyPath:
                                description: KeyPath must yield Value or, if there
                                  is none, anything but null.
                                type: string
                              matchLabels:
                                additionalProperties:
                                  type: string
                                type: object
                              value:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          replicaSelector:
                            description: ReplicaSelector says which copy of a repeated
                              component a pod is in.
                            properties:
                              keyPath:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      scaleDefinition:
                        description: ScaleDefinition locates the replica counts.
                        properties:
                          maxReplicasPath:
                            type: string
                          minReplicasPath:
                            type: string
                          replicasPath:
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      specDefinition:
                        description: SpecDefinition locates the pod template.
                        properties:
                          fragmentedPodSpecDefinition:
                            description: Fragments locates the fields of a pod that
                              are spread over a workload.
                            properties:
                              annotationsPath:
                                type: string
                              containerPath:
                                description: ContainerPath yields the main container,
                                  if it is kept apart from the others.
                                type: string
                              containersPath:
                                type: string
                              imagePath:
                                description: ImagePath yields the main container's
                                  image.
                                type: string
                              labelsPath:
                                type: string
                              nodeAffinityPath:
                                type: string
                              podAffinityPath:
                                type: string
                              priorityClassNamePath:
                                type: string
                              resourceClaimsPath:
                                type: string
                              resourcesPath:
                                description: ResourcesPath yields the main container's
                                  resources.
                                type: string
                              schedulerNamePath:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          metadataPath:
                            type: string
                          podSpecPath:
                            type: string
                          podTemplateSpecPath:
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      statusDefinition:
                        description: StatusDefinition reads the workload's phases.
                          The root must have one.
                        properties:
                          conditionsDefinition:
                            description: ConditionsDefinition locates its conditions.
                            properties:
                              messageFieldName:
                                type: string
                              path:
                                type: string
                              reasonFieldName:
                                type: string
                              statusFieldName:
                                type: string
                              typeFieldName:
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          phaseDefinition:
                            description: PhaseDefinition locates the workload's own
                              word for its phase.
                            properties:
                              path:
                                type: string
                            type: object
                          statusMappings:
                            additionalProperties:
                              items:
                                description: Matcher holds if all of its parts do.
                                properties:
                                  byConditions:
                                    items:
                                      description: ConditionMatch asks for a condition.
                                        An empty status or reason matches any.
                                      properties:
                                        reason:
                                          type: string
                                        status:
                                          type: string
                                        type:
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  byExpression:
                                    description: ExpressionMatch asks for an expression's
                                      first result, as text, to be the expected one.
                                    properties:
                                      expectedResult:
                                        type: string
                                      expression:
                                        type: string
                                    type: object
                                  byPhase:
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            description: StatusMappings lists, under keys such as
                              "running", the matchers of which any one gives that
                              phase.
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      suspendDefinition:
                        description: SuspendDefinition says how the workload is suspended
                          and resumed.
                        properties:
                          resumeActions:
                            items:
                              description: Action sets a field.
                              properties:
                                path:
                                  type: string
                                value:
                                  description: Value is JSON, such as "true". The
                                    value "null" removes the field.
                                  type: string
                              type: object
                            type: array
                          suspendActions:
                            items:
                              description: Action sets a field.
                              properties:
                                path:
                                  type: string
                                value:
                                  description: Value is JSON, such as "true". The
                                    value "null" removes the field.
                                  type: string
                              type: object
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - rootComponent
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - structureDefinition
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: KartaStatus says whether a map is in use.
            properties:
              conditions:
                description: Conditions are Validated, CRDExists, Readable and Ready.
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
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
