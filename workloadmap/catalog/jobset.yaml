apiVersion: v1
kind: List
items:
- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: jobset
        kind: {group: jobset.x-k8s.io, version: v1alpha2, kind: JobSet}
        statusDefinition:
          conditionsDefinition: {path: .status.conditions}
          statusMappings:
            pending: [{byExpression: {expression: '.status.replicatedJobsStatus // [] | any(.active > 0) and all(.ready == 0)', expectedResult: "true"}}]
            running: [{byExpression: {expression: 'any(.status.replicatedJobsStatus[]?; .ready > 0 and .active > 0)', expectedResult: "true"}}]
            completed: [{byConditions: [{type: Completed, status: "True"}]}]
            failed: [{byConditions: [{type: Failed, status: "True"}]}]
            suspended: [{byExpression: {expression: .spec.suspend, expectedResult: "true"}}]
        suspendDefinition:
          suspendActions: [{path: .spec.suspend, value: "true"}]
          resumeActions: [{path: .spec.suspend, value: "false"}]
      childComponents:
      - name: replicatedjob
        ownerRef: jobset
        kind: {group: batch, version: v1, kind: Job}
        instanceIdPath: .spec.replicatedJobs[]?.name
        specDefinition:
          podTemplateSpecPath: .spec.replicatedJobs[]?.template.spec.template
        scaleDefinition:
          replicasPath: |
            .spec.replicatedJobs[]?
            | (.replicas // 1) * (.template.spec | [.parallelism // 1, .completions // empty] | min)
        podSelector:
          componentInstanceSelector:
            idPath: .metadata.labels["jobset.sigs.k8s.io/replicatedjob-name"]
    grouping:
      traitPath: .metadata.labels["jobset.sigs.k8s.io/replicatedjob-name"]
      # The gang is the jobs that have been made so far. Each of those has pods, or starts with one that has, or is
      # what one of them depended on. That last kind has done its part, and needs no pods if it has none left.
      shapePath: |
        def stated: "kai.scheduler/batch-min-member" as $key | .metadata.annotations[$key] | whole($key; 1);
        def among($names): . as $name | any($names[]; . == $name);
        . as $set
        | [.spec.replicatedJobs[]? | select(.replicas != 0)] as $listed
        | [ $listed | to_entries[] | .key as $i | .value
            | . + {needs: (if $set.spec.startupPolicy.startupPolicyOrder == "InOrder" then [$listed[$i - 1].name | select($i > 0)]
                       else [.dependsOn[]?.name] end)} ] as $jobs
        | [$jobs[] | select(.name | among($traits)) | [.needs, .dependsOn]] as $stages
        | [$jobs[] | select(.needs == [] or ([.needs, .dependsOn] | among($stages))) | .name] as $current
        | (reduce ($jobs | reverse[]) as $job ([]; ($current + .) as $made | if $job.name | among($made) then . + $job.needs else . end)) as $earlier
        | { minSubGroup: ([stated // ([$jobs[].name | select(among($current + $earlier))] | length), ($jobs | length)] | min),
            subGroups: [
              $jobs[] | .name as $name | (.replicas // 1) as $replicas
              | ($name | among($earlier) and (among($traits) | not) and ($set | stated) == null) as $over
              | {name, minSubGroup: $replicas},
                ( .template
                  | { parent: $name,
                      minMember: (if $over then 0 else stated // (.spec | [.parallelism // 1, .completions // empty] | min) end),
                      topologyConstraint: (.metadata.annotations | topology("")) }
                  | . + {name: "\($name)-replica-\($replicas | indexes)"} ) ],
            # With an exclusive topology, the webhook refuses a job's other pods until its first has a node.
            followers: [
              $jobs[] | ($set.metadata.annotations + .template.metadata.annotations) as $asked
              | $asked["alpha.jobset.sigs.k8s.io/exclusive-topology"] as $near
              | select($near and $asked["alpha.jobset.sigs.k8s.io/node-selector"] == null)
              | {subGroups: [.name], ownLeader: true, $near, spec: .template.spec.template.spec} ] }
      subGroupPath: |
        "jobset.sigs.k8s.io/job-index" as $key
        | .metadata.labels
        | "\(.["jobset.sigs.k8s.io/replicatedjob-name"] // empty)-replica-\(.[$key] // empty | whole($key; 0))"
