apiVersion: v1
kind: List
items:
- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: service
        kind: {group: serving.knative.dev, version: v1, kind: Service}
        statusDefinition: &ready
          conditionsDefinition: {path: .status.conditions}
          statusMappings:
            pending: [{byConditions: [{type: Ready, status: Unknown}]}]
            running: [{byConditions: [{type: Ready, status: "True"}]}]
            failed: [{byConditions: [{type: Ready, status: "False"}]}]
      childComponents:
      - name: revision
        ownerRef: service
        kind: &revision {group: serving.knative.dev, version: v1, kind: Revision}
        specDefinition: {podTemplateSpecPath: .spec.template}
        scaleDefinition:
          minReplicasPath: |
            .spec.template.metadata.annotations
            | .["autoscaling.knative.dev/min-scale"] // .["autoscaling.knative.dev/minScale"] | select(. != "0")
          maxReplicasPath: |
            .spec.template.metadata.annotations
            | .["autoscaling.knative.dev/max-scale"] // .["autoscaling.knative.dev/maxScale"]
      additionalChildKinds:
      - {group: serving.knative.dev, version: v1, kind: Configuration}
      - {group: apps, version: v1, kind: Deployment}
      - {group: apps, version: v1, kind: ReplicaSet}
    grouping:
      defaultPriorityClass: inference
      source:
        kind: *revision
        namePath: .metadata.labels["serving.knative.dev/revision"]
        ownsGroup: true
      shapePath: |
        "autoscaling.knative.dev/min-scale" as $key
        | .spec.template // . | .metadata.annotations | .[$key] // .["autoscaling.knative.dev/minScale"]
        | {minMember: ([whole($key; 0), 1] | max)}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent:
        name: inferenceservice
        kind: {group: serving.kserve.io, version: v1beta1, kind: InferenceService}
        statusDefinition: *ready
      childComponents:
      - name: predictor
        ownerRef: inferenceservice
        specDefinition:
          fragmentedPodSpecDefinition:
            containersPath: .spec.predictor.containers
            # The model's container is under "model", or under the name of its framework.
            containerPath: .spec.predictor | .model // first(.[]? | objects | select(has("storageUri")))
            labelsPath: .spec.predictor.labels
            annotationsPath: .spec.predictor.annotations
            schedulerNamePath: .spec.predictor.schedulerName
            priorityClassNamePath: .spec.predictor.priorityClassName
            nodeAffinityPath: .spec.predictor.affinity.nodeAffinity
            podAffinityPath: .spec.predictor.affinity.podAffinity
        scaleDefinition:
          minReplicasPath: '[.spec.predictor.minReplicas, 1] | max'
          maxReplicasPath: .spec.predictor.maxReplicas
        podSelector:
          componentTypeSelector:
            matchLabels: {component: predictor}
      - name: transformer
        ownerRef: inferenceservice
        specDefinition:
          podSpecPath: .spec.transformer
          metadataPath: .spec.transformer
        scaleDefinition:
          minReplicasPath: .spec.transformer | select(.) | [.minReplicas, 1] | max
          maxReplicasPath: .spec.transformer.maxReplicas
        podSelector:
          componentTypeSelector:
            matchLabels: {component: transformer}
      - name: explainer
        ownerRef: inferenceservice
        specDefinition:
          podSpecPath: .spec.explainer
          metadataPath: .spec.explainer
        scaleDefinition:
          minReplicasPath: .spec.explainer | select(.) | [.minReplicas, 1] | max
          maxReplicasPath: .spec.explainer.maxReplicas
        podSelector:
          componentTypeSelector:
            matchLabels: {component: explainer}
