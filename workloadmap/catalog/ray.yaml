apiVersion: v1
kind: List
items:
- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: &cluster
        name: ray
        kind: {group: ray.io, version: v1, kind: RayCluster}
        statusDefinition:
          phaseDefinition: {path: .status.state}
          conditionsDefinition: {path: .status.conditions}
          statusMappings:
            running: [{byPhase: ready}]
            failed: [{byPhase: failed}]
            degraded: [{byConditions: [{type: ReplicaFailure, status: "True"}]}]
            suspending: [{byConditions: [{type: RayClusterSuspending, status: "True"}]}]
            suspended: &suspended [{byExpression: {expression: .spec.suspend, expectedResult: "true"}}]
        suspendDefinition: &suspend
          suspendActions: [{path: .spec.suspend, value: "true"}]
          resumeActions: [{path: .spec.suspend, value: "false"}]
      # The three kinds keep the same cluster spec in three places.
      childComponents: &nodes
      - name: head
        ownerRef: ray
        specDefinition:
          podTemplateSpecPath: .spec | .rayClusterSpec // .rayClusterConfig // . | .headGroupSpec.template
        podSelector:
          componentTypeSelector:
            matchLabels: {ray.io/node-type: head}
      - name: worker
        ownerRef: ray
        instanceIdPath: |
          .spec | .rayClusterSpec // .rayClusterConfig // . | .workerGroupSpecs // []
          | to_entries[] | .value.groupName // "worker-group-\(.key)"
        specDefinition:
          podTemplateSpecPath: .spec | .rayClusterSpec // .rayClusterConfig // . | .workerGroupSpecs[]?.template
        scaleDefinition:
          replicasPath: |
            .spec | .rayClusterSpec // .rayClusterConfig // . | .workerGroupSpecs[]?
            | if .suspend then 0 else ([([.replicas, .minReplicas, 0] | max), .maxReplicas // empty] | min) * (.numOfHosts // 1) end
          minReplicasPath: |
            .spec | .rayClusterSpec // .rayClusterConfig // . | .workerGroupSpecs[]?
            | if .suspend then 0 else (.minReplicas // 0) * (.numOfHosts // 1) end
          maxReplicasPath: |
            .spec | .rayClusterSpec // .rayClusterConfig // . | .workerGroupSpecs[]?
            | (.maxReplicas // 0) * (.numOfHosts // 1) | if . < 2147483647 then . else null end
        podSelector:
          componentTypeSelector:
            matchLabels: {ray.io/node-type: worker}
          componentInstanceSelector:
            idPath: .metadata.labels["ray.io/group"]
    grouping: &own-cluster
      # A RayJob's submitter is in no Ray group, and is made once the cluster is ready.
      traitPath: .metadata.labels["ray.io/group"] == null
      # The autoscaler's replicas are a wish, which the cluster may never be able to meet.
      shapePath: |
        def near: .template.metadata.annotations | topology("");
        .spec | .rayClusterSpec // .rayClusterConfig // . | select(.headGroupSpec)
        | .enableInTreeAutoscaling as $autoscales
        | { priorityClassName: $workload.metadata.labels["ray.io/priority-class-name"],
            subGroups: [
              {name: "headgroup", minMember: 1, topologyConstraint: (.headGroupSpec | near)},
              ( .workerGroupSpecs // [] | to_entries[] | .key as $i | .value | select(.suspend | not)
                | { name: (.groupName // "worker-group-\($i)"),
                    minMember: ((if $autoscales or .minReplicas > 0 then .minReplicas // 0
                                 else [.replicas // 0, .maxReplicas // empty] | min end) * (.numOfHosts // 1)),
                    topologyConstraint: near }
                | select($autoscales or .minMember > 0) ),
              (select($traits | any) | {name: "submitter", minMember: 1}) ] }
      subGroupPath: .metadata.labels["ray.io/group"] // "submitter"

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: &job
        name: ray
        kind: {group: ray.io, version: v1, kind: RayJob}
        statusDefinition:
          phaseDefinition: {path: .status.jobDeploymentStatus}
          statusMappings:
            pending: [{byPhase: Initializing}, {byPhase: Waiting}]
            progressing: [{byPhase: Retrying}]
            running: [{byPhase: Running}]
            completed: [{byPhase: Complete}]
            failed: [{byPhase: Failed}, {byPhase: ValidationFailed}]
            suspending: [{byPhase: Suspending}]
            suspended: *suspended
        suspendDefinition:
          suspendActions:
          - path: |
              .spec | if .shutdownAfterJobFinishes and (.clusterSelector | length == 0) then .suspend
              else error("KubeRay suspends a RayJob only if it has a cluster of its own and shutdownAfterJobFinishes") end
            value: "true"
          resumeActions: [{path: .spec.suspend, value: "false"}]
      childComponents: *nodes
    # The autoscaler changes the RayCluster, not the workload that made it.
    grouping: &made-cluster
      <<: *own-cluster
      source:
        kind: {group: ray.io, version: v1, kind: RayCluster}
        namePath: .metadata.labels["ray.io/cluster"]

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: &service
        name: ray
        kind: {group: ray.io, version: v1, kind: RayService}
        statusDefinition:
          conditionsDefinition: {path: .status.conditions}
          statusMappings:
            pending: [{byConditions: [{type: Ready, status: "False"}]}]
            running: [{byConditions: [{type: Ready, status: "True"}]}]
            progressing: [{byConditions: [{type: UpgradeInProgress, status: "True"}]}]
            suspended: *suspended
        suspendDefinition: *suspend
      childComponents: *nodes
    grouping: *made-cluster

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        <<: *cluster
        kind: {group: ray.io, version: v1alpha1, kind: RayCluster}
      childComponents: *nodes
    grouping: *own-cluster

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        <<: *job
        kind: {group: ray.io, version: v1alpha1, kind: RayJob}
      childComponents: *nodes
    grouping: *made-cluster

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        <<: *service
        kind: {group: ray.io, version: v1alpha1, kind: RayService}
      childComponents: *nodes
    grouping: *made-cluster

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: {name: workload, kind: {group: ray.io, version: v1, kind: RayCronJob}, statusDefinition: {}}
    grouping: {delegate: true}
