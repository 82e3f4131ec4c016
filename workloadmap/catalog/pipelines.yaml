apiVersion: v1
kind: List
items:
# How often a step runs is known only as the workflow does, so each counts once.
- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: workflow
        kind: {group: argoproj.io, version: v1alpha1, kind: Workflow}
        statusDefinition:
          phaseDefinition: {path: .status.phase}
          statusMappings:
            pending: [{byPhase: Pending}]
            running: [{byPhase: Running}]
            completed: [{byPhase: Succeeded}]
            failed: [{byPhase: Failed}, {byPhase: Error}]
            suspended: &suspended [{byExpression: {expression: .spec.suspend, expectedResult: "true"}}]
        suspendDefinition: &suspend
          suspendActions: [{path: .spec.suspend, value: "true"}]
          resumeActions: [{path: .spec.suspend, value: "false"}]
      childComponents:
      - name: step
        ownerRef: workflow
        instanceIdPath: .spec.templates[]? | select(.container or .script) | .name
        specDefinition:
          fragmentedPodSpecDefinition:
            containerPath: .spec.templates[]? | .container // .script // empty
            labelsPath: .spec.templates[]? | select(.container or .script) | .metadata.labels
            annotationsPath: .spec.templates[]? | select(.container or .script) | .metadata.annotations
            schedulerNamePath: .spec.templates[]? | select(.container or .script) | .schedulerName
            priorityClassNamePath: .spec.templates[]? | select(.container or .script) | .priorityClassName
        podSelector:
          componentInstanceSelector:
            idPath: first(.spec.initContainers[]?.env[]? | select(.name == "ARGO_TEMPLATE")).value | fromjson.name
    grouping: {delegate: true}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: application
        kind: {group: sparkoperator.k8s.io, version: v1beta2, kind: SparkApplication}
        statusDefinition:
          phaseDefinition: {path: .status.applicationState.state}
          statusMappings:
            pending: [{byPhase: SUBMITTED}, {byPhase: PENDING_RERUN}]
            running: [{byPhase: RUNNING}, {byPhase: SUCCEEDING}]
            completed: [{byPhase: COMPLETED}]
            failed: [{byPhase: FAILED}, {byPhase: FAILING}, {byPhase: SUBMISSION_FAILED}]
            suspending: [{byPhase: SUSPENDING}]
            resuming: [{byPhase: RESUMING}]
            suspended: *suspended
        suspendDefinition: *suspend
      childComponents:
      - name: role
        ownerRef: application
        instanceIdPath: '"driver", "executor"'
        specDefinition:
          fragmentedPodSpecDefinition:
            # Memory is in the JVM's units, and Spark adds an overhead to it.
            resourcesPath: |
              def mebibytes:
                ascii_downcase | capture("^(?<n>[0-9]+)(?<unit>[kmgt]?)b?$") // error("\(tojson) is not an amount of memory")
                | (.n | tonumber) * {k: (1 / 1024), "": 1, m: 1, g: 1024, t: 1048576}[.unit] | floor;
              .spec
              | (.memoryOverheadFactor // if .type == "Python" or .type == "R" then 0.4 else 0.1 end | tonumber) as $factor
              | .driver, .executor
              | (.memory // "1g" | mebibytes) as $heap
              | (if .memoryOverhead then .memoryOverhead | mebibytes else [($heap * $factor | floor), 384] | max end) as $overhead
              | { requests: {cpu: (.coreRequest // .cores // 1), memory: "\($heap + $overhead)Mi"},
                  limits: (if .gpu then {(.gpu.name): .gpu.quantity} else null end) }
            imagePath: .spec | .driver.image // .image, .executor.image // .image
            labelsPath: .spec | .driver.labels, .executor.labels
            annotationsPath: .spec | .driver.annotations, .executor.annotations
            schedulerNamePath: .spec | .driver.schedulerName, .executor.schedulerName
        scaleDefinition:
          replicasPath: 1, (.spec | .executor.instances // .dynamicAllocation.initialExecutors // .dynamicAllocation.minExecutors // 1)
        podSelector:
          componentInstanceSelector:
            idPath: .metadata.labels["spark-role"]
    grouping:
      # A driver is no use without an executor. The overhead is left out of its memory.
      shapePath: |
        def heap: ascii_upcase | capture("^(?<n>[0-9]+)(?<unit>[MGT]?)B?$") | "\(.n)\(if .unit == "" then "M" else .unit end)i";
        .spec | .nodeSelector as $common | .executor
        | { requests: {cpu: (.coreRequest // .cores // 1), memory: (.memory // "1g" | heap // 0)},
            limits: (if .gpu then {(.gpu.name): .gpu.quantity} else null end) } as $resources
        | { followers: [
              {ownLeader: true, atLeast: 1, spec: {containers: [{$resources}], nodeSelector: ($common + .nodeSelector), affinity, tolerations}} ] }
