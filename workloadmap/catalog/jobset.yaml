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
      # Jobs that are made only once others run cannot be waited for.
      shapePath: |
        def stated: "kai.scheduler/batch-min-member" as $key | .metadata.annotations[$key] | whole($key; 1);
        [.spec.replicatedJobs[]? | select(.replicas != 0)] as $jobs
        | (if .spec.startupPolicy.startupPolicyOrder == "InOrder" then 1
           else $jobs | map(select(.dependsOn | length == 0)) | length end) as $first
        | { minSubGroup: ([stated // $first, ($jobs | length)] | min),
            subGroups: [
              $jobs[] | .name as $name | (.replicas // 1) as $replicas
              | {name, minSubGroup: $replicas},
                ( .template
                  | { parent: $name,
                      minMember: (stated // (.spec | [.parallelism // 1, .completions // empty] | min)),
                      topologyConstraint: (.metadata.annotations | topology("")) }
                  | . + {name: "\($name)-replica-\($replicas | indexes)"} ) ] }
      subGroupPath: |
        "jobset.sigs.k8s.io/job-index" as $key
        | .metadata.labels
        | "\(.["jobset.sigs.k8s.io/replicatedjob-name"] // empty)-replica-\(.[$key] // empty | whole($key; 0))"
