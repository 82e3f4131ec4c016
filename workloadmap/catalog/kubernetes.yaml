apiVersion: v1
kind: List
items:
- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: pod
        kind: {group: "", version: v1, kind: Pod}
        specDefinition: {podTemplateSpecPath: .}
        statusDefinition:
          phaseDefinition: {path: .status.phase}
          statusMappings:
            pending: [{byPhase: Pending}]
            running: [{byPhase: Running}]
            completed: [{byPhase: Succeeded}]
            failed: [{byPhase: Failed}]
    grouping:
      # A Spark driver and the executors that it owns are named for their application.
      namePath: .metadata.labels | select(.["spark-app-name"]) | .["spark-app-selector"]
      # A driver is no use without an executor. Its pod does not say how large one is, so this is Spark's default.
      shapePath: |
        { followers: [
            select(.metadata.labels["spark-role"] == "driver")
            | {ownLeader: true, atLeast: 1, spec: {containers: [{resources: {requests: {cpu: 1, memory: "1408Mi"}}}]}} ] }

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: job
        kind: {group: batch, version: v1, kind: Job}
        specDefinition: {podTemplateSpecPath: .spec.template}
        scaleDefinition:
          replicasPath: '.spec | [.parallelism // 1, .completions // empty] | min'
        statusDefinition:
          conditionsDefinition: {path: .status.conditions}
          statusMappings:
            pending: [{byExpression: {expression: '.status.active > 0 and (.status.ready // 0) == 0', expectedResult: "true"}}]
            running: [{byExpression: {expression: .status.ready > 0, expectedResult: "true"}}]
            completed: [{byConditions: [{type: Complete, status: "True"}]}]
            failed: [{byConditions: [{type: Failed, status: "True"}]}]
            suspended: &suspended [{byExpression: {expression: .spec.suspend, expectedResult: "true"}}]
        suspendDefinition: &suspend
          suspendActions: [{path: .spec.suspend, value: "true"}]
          resumeActions: [{path: .spec.suspend, value: "false"}]
    grouping:
      shapePath: |
        "kai.scheduler/batch-min-member" as $key
        | {minMember: (.metadata.annotations[$key] // 1 | whole($key; 0))}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: cronjob
        kind: {group: batch, version: v1, kind: CronJob}
        statusDefinition:
          statusMappings:
            running: [{byExpression: {expression: .status.active | length > 0, expectedResult: "true"}}]
            suspended: *suspended
        suspendDefinition: *suspend
      childComponents:
      - name: job
        ownerRef: cronjob
        kind: {group: batch, version: v1, kind: Job}
        specDefinition: {podTemplateSpecPath: .spec.jobTemplate.spec.template}
        scaleDefinition:
          replicasPath: '.spec.jobTemplate.spec | [.parallelism // 1, .completions // empty] | min'
    grouping:
      source:
        kind: {group: batch, version: v1, kind: Job}
        namePath: .metadata.ownerReferences[0].name
        ownsGroup: true
        givesSettings: true

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: deployment
        kind: {group: apps, version: v1, kind: Deployment}
        specDefinition: {podTemplateSpecPath: .spec.template}
        scaleDefinition: {replicasPath: .spec.replicas}
        statusDefinition:
          conditionsDefinition: {path: .status.conditions}
          statusMappings:
            running: &some-ready [{byExpression: {expression: .status.readyReplicas > 0, expectedResult: "true"}}]
            pending: &none-ready [{byExpression: {expression: '.status.replicas > 0 and (.status.readyReplicas // 0) == 0', expectedResult: "true"}}]
            degraded: &too-few-ready [{byExpression: {expression: '.status.readyReplicas > 0 and .status.readyReplicas < .spec.replicas', expectedResult: "true"}}]
            failed: [{byConditions: [{type: Progressing, status: "False"}]}]
      additionalChildKinds: [{group: apps, version: v1, kind: ReplicaSet}]
    grouping:
      perPod: true
      defaultPriorityClass: inference
      shapePath: |
        "kai.scheduler/batch-min-member" as $key
        | (.metadata.annotations[$key] | whole($key; 0)) as $stated
        | {together: ($stated != null or .metadata.annotations["allot.sh/group-per-pod"] != "true"), minMember: ($stated // 1)}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: statefulset
        kind: {group: apps, version: v1, kind: StatefulSet}
        specDefinition: {podTemplateSpecPath: .spec.template}
        scaleDefinition: {replicasPath: .spec.replicas}
        statusDefinition:
          statusMappings: {running: *some-ready, pending: *none-ready, degraded: *too-few-ready}
    grouping:
      # Unless its policy is Parallel, a pod is made only once the one before it is ready.
      shapePath: |
        "kai.scheduler/batch-min-member" as $key
        | (.metadata.annotations[$key] // 1 | whole($key; 0)) as $stated
        | {minMember: (if .spec.podManagementPolicy == "Parallel" then $stated else [$stated, 1] | min end)}
