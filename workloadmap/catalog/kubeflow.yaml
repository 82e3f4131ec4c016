apiVersion: v1
kind: List
items:
- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: &root
        name: pytorchjob
        kind: {group: kubeflow.org, version: v1, kind: PyTorchJob}
        statusDefinition:
          conditionsDefinition: {path: .status.conditions}
          statusMappings:
            pending: [{byExpression: {expression: '[.status.conditions[]? | select(.status == "True") | .type] == ["Created"]', expectedResult: "true"}}]
            running: [{byConditions: [{type: Running, status: "True"}]}]
            progressing: [{byConditions: [{type: Restarting, status: "True"}]}]
            completed: [{byConditions: [{type: Succeeded, status: "True"}]}]
            failed: [{byConditions: [{type: Failed, status: "True"}]}]
            suspended: [{byExpression: {expression: .spec.runPolicy.suspend, expectedResult: "true"}}]
        suspendDefinition:
          suspendActions: [{path: .spec.runPolicy.suspend, value: "true"}]
          resumeActions: [{path: .spec.runPolicy.suspend, value: "false"}]
      childComponents:
      - name: master
        ownerRef: pytorchjob
        specDefinition: {podTemplateSpecPath: .spec.pytorchReplicaSpecs.Master.template}
        scaleDefinition: {replicasPath: .spec.pytorchReplicaSpecs.Master.replicas // 1}
        podSelector:
          componentTypeSelector:
            matchLabels: {training.kubeflow.org/replica-type: master}
      - name: worker
        ownerRef: pytorchjob
        specDefinition: {podTemplateSpecPath: .spec.pytorchReplicaSpecs.Worker.template}
        scaleDefinition:
          replicasPath: .spec.pytorchReplicaSpecs.Worker.replicas // 1
          minReplicasPath: .spec.elasticPolicy.minReplicas
          maxReplicasPath: .spec.elasticPolicy.maxReplicas
        podSelector:
          componentTypeSelector:
            matchLabels: {training.kubeflow.org/replica-type: worker}
    grouping:
      traitPath: |
        .metadata | select(.labels["training.kubeflow.org/replica-type"] == "worker")
        | .annotations // {} | with_entries(select(.key | test("^kai.scheduler/(topology$|segment-)")))
        | select(length > 0)
      shapePath: |
        def replicas: if . then .replicas // 1 else 0 end;
        "kai.scheduler/segment-size" as $key
        | .spec.pytorchReplicaSpecs as {Master: $master, Worker: $worker}
        | ($master | replicas) as $masters
        | ($worker | replicas) as $workers
        | (.spec | .runPolicy.schedulingPolicy.minAvailable // .elasticPolicy.minReplicas // $masters + $workers) as $least
        | ([$least - $masters, 0] | max) as $needed
        | ($worker.template.metadata.annotations + ($traits | add)) as $onWorker
        | ($onWorker[$key] | whole($key; 1)) as $segment
        | (.metadata.annotations + $onWorker | topology("segment-")) as $near
        | { $segment,
            subGroups: [
              (select($masters > 0) | {name: "master", minMember: $masters}),
              ( select($workers > 0)
                | if $segment == null then {name: "worker", minMember: $needed}
                  else {name: "worker"},
                    ( ($workers / $segment | ceil | indexes) as $i
                      | { name: "worker-\($i)", parent: "worker", topologyConstraint: $near,
                          minMember: (if $i * $segment < $needed then [$segment, $workers - $i * $segment] | min else 0 end) } )
                  end ) ] }
      subGroupPath: |
        "training.kubeflow.org/replica-index" as $key
        | .metadata.labels | .["training.kubeflow.org/replica-type"] as $role
        | if $role == "worker" and $shape.segment
          then "worker-\((.[$key] // empty | whole($key; 0)) / $shape.segment | floor)"
          else $role end

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        <<: *root
        name: tfjob
        kind: {group: kubeflow.org, version: v1, kind: TFJob}
      childComponents:
      - name: role
        ownerRef: tfjob
        instanceIdPath: .spec.tfReplicaSpecs // {} | keys[] | ascii_downcase
        specDefinition:
          podTemplateSpecPath: .spec.tfReplicaSpecs[]?.template
        scaleDefinition:
          replicasPath: .spec.tfReplicaSpecs[]?.replicas
        podSelector: &by-role
          componentInstanceSelector:
            idPath: .metadata.labels["training.kubeflow.org/replica-type"]
    grouping:
      shapePath: '.spec | {minMember: (.runPolicy.schedulingPolicy.minAvailable // ([.tfReplicaSpecs[]? | .replicas // 1] | add))}'

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        <<: *root
        name: xgboostjob
        kind: {group: kubeflow.org, version: v1, kind: XGBoostJob}
      childComponents:
      - name: role
        ownerRef: xgboostjob
        instanceIdPath: .spec.xgbReplicaSpecs // {} | keys[] | ascii_downcase
        specDefinition:
          podTemplateSpecPath: .spec.xgbReplicaSpecs[]?.template
        scaleDefinition:
          replicasPath: .spec.xgbReplicaSpecs[]?.replicas
        podSelector: *by-role
    grouping:
      shapePath: '.spec | {minMember: (.runPolicy.schedulingPolicy.minAvailable // ([.xgbReplicaSpecs[]? | .replicas // 1] | add))}'

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        <<: *root
        name: jaxjob
        kind: {group: kubeflow.org, version: v1, kind: JAXJob}
      childComponents:
      - name: role
        ownerRef: jaxjob
        instanceIdPath: .spec.jaxReplicaSpecs // {} | keys[] | ascii_downcase
        specDefinition:
          podTemplateSpecPath: .spec.jaxReplicaSpecs[]?.template
        scaleDefinition:
          replicasPath: .spec.jaxReplicaSpecs[]?.replicas
        podSelector: *by-role
    grouping:
      shapePath: '.spec | {minMember: (.runPolicy.schedulingPolicy.minAvailable // ([.jaxReplicaSpecs[]? | .replicas // 1] | add))}'

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        <<: *root
        name: mpijob
        kind: {group: kubeflow.org, version: v2beta1, kind: MPIJob}
      childComponents: &mpi-roles
      - name: launcher
        ownerRef: mpijob
        specDefinition: {podTemplateSpecPath: .spec.mpiReplicaSpecs.Launcher.template}
        scaleDefinition: {replicasPath: .spec.mpiReplicaSpecs.Launcher.replicas // 1}
        podSelector:
          componentTypeSelector:
            keyPath: &mpi-role .metadata.labels | .["training.kubeflow.org/replica-type"] // .["training.kubeflow.org/job-role"]
            value: launcher
      - name: worker
        ownerRef: mpijob
        specDefinition: {podTemplateSpecPath: .spec.mpiReplicaSpecs.Worker.template}
        scaleDefinition: {replicasPath: .spec.mpiReplicaSpecs.Worker.replicas // 0}
        podSelector:
          componentTypeSelector: {keyPath: *mpi-role, value: worker}
    grouping: &mpi-grouping
      traitPath: *mpi-role
      shapePath: |
        .spec
        | (.mpiReplicaSpecs.Launcher.replicas // 1) as $launchers
        | (.runPolicy.schedulingPolicy.minAvailable // $launchers + (.mpiReplicaSpecs.Worker.replicas // 0)) as $least
        | (.launcherCreationPolicy == "WaitForWorkersReady" and ($traits | index("launcher") | not)) as $later
        | {minMember: (if $later then [$least - $launchers, 1] | max else $least end)}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        <<: *root
        name: mpijob
        kind: {group: kubeflow.org, version: v1, kind: MPIJob}
      childComponents: *mpi-roles
    grouping: *mpi-grouping

# The rest of a TrainJob's pods are in its runtime, and its JobSet decides the group.
- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: trainjob
        kind: {group: trainer.kubeflow.org, version: v1alpha1, kind: TrainJob}
        specDefinition:
          fragmentedPodSpecDefinition:
            imagePath: .spec.trainer.image
            resourcesPath: .spec.trainer.resourcesPerNode
        scaleDefinition: {replicasPath: .spec.trainer.numNodes}
        statusDefinition:
          conditionsDefinition: {path: .status.conditions}
          statusMappings:
            running: [{byExpression: {expression: 'any(.status.jobsStatus[]?; .ready > 0 and .active > 0)', expectedResult: "true"}}]
            completed: [{byConditions: [{type: Complete, status: "True"}]}]
            failed: [{byConditions: [{type: Failed, status: "True"}]}]
            suspended: [{byExpression: {expression: .spec.suspend, expectedResult: "true"}}]
        suspendDefinition:
          suspendActions: [{path: .spec.suspend, value: "true"}]
          resumeActions: [{path: .spec.suspend, value: "false"}]
      additionalChildKinds:
      - {group: jobset.x-k8s.io, version: v1alpha2, kind: JobSet}
      - {group: batch, version: v1, kind: Job}
    grouping: {delegate: true}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: &notebook
        name: notebook
        kind: {group: kubeflow.org, version: v1, kind: Notebook}
        specDefinition: {podSpecPath: .spec.template.spec}
        statusDefinition:
          statusMappings:
            running: [{byExpression: {expression: .status.readyReplicas > 0, expectedResult: "true"}}]
            suspended: [{byExpression: {expression: '.metadata.annotations["kubeflow-resource-stopped"] != null', expectedResult: "true"}}]
        suspendDefinition:
          suspendActions: [{path: &stopped '.metadata.annotations["kubeflow-resource-stopped"]', value: '"true"'}]
          resumeActions: [{path: *stopped, value: "null"}]
      additionalChildKinds: &notebook-children [{group: apps, version: v1, kind: StatefulSet}]
    grouping: {defaultPriorityClass: build}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        <<: *notebook
        kind: {group: kubeflow.org, version: v1beta1, kind: Notebook}
      additionalChildKinds: *notebook-children
    grouping: {defaultPriorityClass: build}
