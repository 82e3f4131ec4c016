---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: topologies.kai.scheduler
spec:
  group: kai.scheduler
  names:
    kind: Topology
    listKind: TopologyList
    plural: topologies
    singular: topology
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Topology names the node labels that say how nodes are wired together.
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
            description: TopologySpec lists a topology's levels.
            properties:
              levels:
                description: Levels go from the widest to the narrowest. Only their
                  aliases may be changed.
                items:
                  description: TopologyLevel is one tier of a topology, such as the
                    rack.
                  properties:
                    alias:
                      description: Alias is another name by which workloads may refer
                        to the level.
                      maxLength: 316
                      type: string
                    nodeLabel:
                      description: NodeLabel is the label whose value says which domain
                        a node is in.
                      maxLength: 316
                      minLength: 1
                      type: string
                  required:
                  - nodeLabel
                  type: object
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: each nodeLabel must be unique
                  rule: self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))
                - message: each alias must be unique, and not a nodeLabel
                  rule: self.all(a, !has(a.alias) || self.exists_one(b, b.nodeLabel
                    == a.alias || has(b.alias) && b.alias == a.alias) && a.alias !=
                    a.nodeLabel)
                - message: kubernetes.io/hostname can only be the last level
                  rule: '!self.exists(a, a.nodeLabel == ''kubernetes.io/hostname'')
                    || self[size(self) - 1].nodeLabel == ''kubernetes.io/hostname'''
                - message: the sequence of nodeLabels cannot be changed
                  rule: self.map(a, a.nodeLabel) == oldSelf.map(a, a.nodeLabel)
            required:
            - levels
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
