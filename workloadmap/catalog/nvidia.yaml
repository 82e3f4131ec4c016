apiVersion: v1
kind: List
items:
- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: &grove
        name: set
        kind: {group: grove.io, version: v1alpha1, kind: PodCliqueSet}
        scaleDefinition: {replicasPath: .spec.replicas // 0}
        statusDefinition:
          statusMappings:
            pending: [{byExpression: {expression: '.status.replicas > 0 and (.status.availableReplicas // 0) == 0', expectedResult: "true"}}]
            running: [{byExpression: {expression: .status.availableReplicas > 0, expectedResult: "true"}}]
            degraded: [{byExpression: {expression: '.status.availableReplicas > 0 and .status.availableReplicas < .spec.replicas', expectedResult: "true"}}]
      childComponents: &cliques
      - name: clique
        ownerRef: set
        kind: {group: grove.io, version: v1alpha1, kind: PodClique}
        instanceIdPath: .spec.template.cliques[]?.name
        specDefinition:
          podSpecPath: .spec.template.cliques[]?.spec.podSpec
          metadataPath: .spec.template.cliques[]?
        scaleDefinition:
          replicasPath: |
            .spec.template as $set | $set.cliques[]? | .name as $name
            | (.spec | .replicas // 1) * (first($set.podCliqueScalingGroups[]? | select(.cliqueNames | index($name))).replicas // 1)
        podSelector:
          componentInstanceSelector:
            idPath: |
              .metadata.labels
              | ( if .["grove.io/podcliquescalinggroup"]
                  then "\(.["grove.io/podcliquescalinggroup"])-\(.["grove.io/podcliquescalinggroup-replica-index"])-"
                  else "\(.["app.kubernetes.io/part-of"])-\(.["grove.io/podcliqueset-replica-index"])-" end ) as $prefix
              | .["grove.io/podclique"] | ltrimstr($prefix)
      additionalChildKinds: &grove-children [{group: grove.io, version: v1alpha1, kind: PodCliqueScalingGroup}]
    grouping: &pod-gangs
      source:
        kind: {group: scheduler.grove.io, version: v1alpha1, kind: PodGang}
        namePath: .metadata.labels["grove.io/podgang"] // error("the pod has no label grove.io/podgang")
        ownsGroup: true
      shapePath: |
        ($workload.metadata.annotations + .metadata.annotations | .["grove.io/topology-name"] // .["kai.scheduler/topology"]) as $topology
        | def near:
            .topologyConstraint.packConstraint
            | if .required or . and $topology then {$topology, requiredTopologyLevel: .required, preferredTopologyLevel: .preferred} else null end;
        .spec | select(.podgroups)
        | ([.topologyConstraintGroupConfigs[]? | {(.podGroupNames[]): .name}] | add) as $parents
        | { priorityClassName,
            topologyConstraint: near,
            leaves: ([.podgroups[] | {(.podReferences[]?.name): .name}] | add),
            subGroups: [
              (.topologyConstraintGroupConfigs[]? | {name, topologyConstraint: near}),
              (.podgroups[] | {name, parent: $parents[.name], minMember: (.minReplicas // 0), topologyConstraint: near}) ] }
      subGroupPath: $shape.leaves[.metadata.name] // .metadata.labels["grove.io/podclique"]

# The name that PodCliqueSet once had.
- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        <<: *grove
        kind: {group: grove.io, version: v1alpha1, kind: PodGangSet}
      childComponents: *cliques
      additionalChildKinds: *grove-children
    grouping: *pod-gangs

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: &dynamo
        name: graph
        kind: {group: nvidia.com, version: v1alpha1, kind: DynamoGraphDeployment}
        statusDefinition:
          phaseDefinition: {path: .status.state}
          statusMappings:
            pending: [{byPhase: initializing}, {byPhase: pending}]
            running: [{byPhase: successful}]
            failed: [{byPhase: failed}]
      childComponents:
      - name: service
        ownerRef: graph
        instanceIdPath: .spec.services // {} | keys[]
        specDefinition:
          fragmentedPodSpecDefinition:
            containerPath: .spec.services[]?.extraPodSpec.mainContainer
            resourcesPath: |
              def standard:
                {cpu, memory, (.gpuType // "nvidia.com/gpu"): .gpu} + .custom | with_entries(select(.value));
              .spec.services[]?.resources | if . then {requests: (.requests | standard), limits: (.limits | standard)} else . end
            labelsPath: .spec.services[]?.labels
            annotationsPath: .spec.services[]?.annotations
            schedulerNamePath: .spec.services[]?.extraPodSpec.schedulerName
            priorityClassNamePath: .spec.services[]?.extraPodSpec.priorityClassName
        scaleDefinition:
          replicasPath: .spec.services[]? | (.replicas // 1) * (.multinode.nodeCount // 1)
        podSelector: &dynamo-component
          componentInstanceSelector:
            idPath: .metadata.labels["nvidia.com/dynamo-component"]
    grouping: {delegate: true}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        <<: *dynamo
        kind: {group: nvidia.com, version: v1beta1, kind: DynamoGraphDeployment}
      childComponents:
      - name: component
        ownerRef: graph
        instanceIdPath: .spec.components[]?.name
        specDefinition:
          podTemplateSpecPath: .spec.components[]?.podTemplate
        scaleDefinition:
          replicasPath: .spec.components[]? | (.replicas // 1) * (.multinode.nodeCount // 1)
        podSelector: *dynamo-component
    grouping: {delegate: true}
