apiVersion: v1
kind: List
items:
- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: leaderworkerset
        kind: {group: leaderworkerset.x-k8s.io, version: v1, kind: LeaderWorkerSet}
        statusDefinition:
          conditionsDefinition: {path: .status.conditions}
          statusMappings:
            running:
            - byConditions: [{type: Available, status: "True"}]
            - byExpression: {expression: .status.readyReplicas > 0, expectedResult: "true"}
            progressing: [{byConditions: [{type: Progressing, status: "True"}]}]
      childComponents:
      - name: group
        ownerRef: leaderworkerset
        scaleDefinition: {replicasPath: .spec.replicas // 1}
        podSelector:
          replicaSelector:
            keyPath: .metadata.labels["leaderworkerset.sigs.k8s.io/group-index"]
      - name: leader
        ownerRef: group
        kind: {group: apps, version: v1, kind: StatefulSet}
        specDefinition:
          podTemplateSpecPath: .spec.leaderWorkerTemplate | .leaderTemplate // .workerTemplate
        podSelector:
          componentTypeSelector:
            keyPath: .metadata.labels["leaderworkerset.sigs.k8s.io/worker-index"]
            value: "0"
      - name: worker
        ownerRef: group
        kind: {group: apps, version: v1, kind: StatefulSet}
        specDefinition: {podTemplateSpecPath: .spec.leaderWorkerTemplate.workerTemplate}
        scaleDefinition: {replicasPath: (.spec.leaderWorkerTemplate.size // 1) - 1}
        podSelector:
          componentTypeSelector:
            keyPath: .metadata.labels["leaderworkerset.sigs.k8s.io/worker-index"] | select(. != "0")
    grouping:
      namePath: '"\($name)-group-\(.metadata.labels["leaderworkerset.sigs.k8s.io/group-index"] // 0)"'
      # During a rolling update a replica keeps the size that its pods were made with.
      traitPath: |
        .metadata
        | { worker: (.labels["leaderworkerset.sigs.k8s.io/worker-index"] != "0"),
            size: .annotations["leaderworkerset.sigs.k8s.io/size"],
            placement: (.annotations // {} | with_entries(select(.key | test("^kai.scheduler/(topology$|segment-topology)")))) }
      # The leader counts toward segment 0, unless the workers alone fill whole segments.
      # Under LeaderReady or an exclusive topology, the workers are made only once the leader has a node.
      # Without the latter the leader may start alone, so that an autoscaler gets to see its workers.
      shapePath: |
        "kai.scheduler/segment-size" as $key
        | .spec.leaderWorkerTemplate as $replica
        | $replica.workerTemplate.metadata.annotations as $onWorker
        | ($traits[0].size // $replica.size // 1 | whole("the size"; 1)) as $size
        | ($replica.subGroupPolicy.subGroupSize // .metadata.annotations[$key] // $onWorker[$key] | whole($key; 1)) as $segment
        | (.metadata.annotations + $onWorker + ($traits | map(.placement) | add) | topology("segment-")) as $near
        | ($replica.subGroupPolicy.subGroupPolicyType == "LeaderExcluded") as $excluded
        | .metadata.annotations["leaderworkerset.sigs.k8s.io/exclusive-topology"] as $exclusive
        | ($size > 1 and ($exclusive or .spec.startupPolicy == "LeaderReady")) as $staged
        | {name: "leader", minMember: 1} as $leader
        | if $size == 1 or ($staged and $exclusive == null and ($traits | any(.worker) | not)) then
            {subGroups: [$leader]}
          elif $segment == null then
            {subGroups: [$leader, {name: "workers", minMember: ($size - 1)}]}
          elif $segment > $size or ($excluded and ($size - 1) % $segment != 0) then
            error("segments of \($segment) do not fit a replica of \($size) pods")
          else
            (if ($size - 1) % $segment == 0 then 1 else 0 end) as $offset
            | [ (($size - $offset) / $segment | ceil | indexes) as $i
                | {name: "segment-\($i)", minMember: ([$segment, $size - $offset - $i * $segment] | min), topologyConstraint: $near} ]
            | { $segment, $offset, $excluded,
                subGroups: (
                  if $excluded then [$leader] + .
                  else [ {name: "segment-0", topologyConstraint: $near},
                         $leader + {parent: "segment-0"},
                         {name: "workers", parent: "segment-0", minMember: ($segment - 1 + $offset)} ] + .[1:]
                  end) }
          end
        | [.subGroups[] | select(.minMember and .name != "leader") | .name] as $workers
        | . + {followers: [select($staged and $workers != []) | {subGroups: $workers, near: $exclusive, spec: $replica.workerTemplate.spec}]}
      subGroupPath: |
        "leaderworkerset.sigs.k8s.io/worker-index" as $key
        | .metadata.labels[$key] // empty | whole($key; 0)
        | if . == 0 then "leader"
          elif $shape.segment == null then "workers"
          else (. - $shape.offset) / $shape.segment | floor
            | if . == 0 and ($shape.excluded | not) then "workers" else "segment-\(.)" end
          end

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: {name: workload, kind: {group: disaggregatedset.x-k8s.io, version: v1, kind: DisaggregatedSet}, statusDefinition: {}}
    grouping: {delegate: true}
