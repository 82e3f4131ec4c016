# Kinds whose pods are grouped as KAI groups them, and which are not otherwise described.
apiVersion: v1
kind: List
items:
- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: {name: workload, kind: {group: run.ai, version: v2alpha1, kind: TrainingWorkload}, statusDefinition: {}}
    grouping: {delegate: true}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: {name: workload, kind: {group: run.ai, version: v2alpha1, kind: InteractiveWorkload}, statusDefinition: {}}
    grouping: {delegate: true}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: {name: workload, kind: {group: run.ai, version: v2alpha1, kind: DistributedWorkload}, statusDefinition: {}}
    grouping: {delegate: true}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: {name: workload, kind: {group: run.ai, version: v2alpha1, kind: InferenceWorkload}, statusDefinition: {}}
    grouping: {delegate: true}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: {name: workload, kind: {group: run.ai, version: v1alpha1, kind: DistributedInferenceWorkload}, statusDefinition: {}}
    grouping: {delegate: true}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: {name: workload, kind: {group: run.ai, version: v1alpha1, kind: WorkloadRunner}, statusDefinition: {}}
    grouping: {delegate: true}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: {name: workload, kind: {group: run.ai, version: v1, kind: RunaiJob}, statusDefinition: {}}
    grouping:
      namePath: '"pg-\(.metadata.name | sub("-[^-]*$"; ""))-\($uid)"'

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: {name: workload, kind: {group: egx.nvidia.io, version: v1, kind: SPOTRequest}, statusDefinition: {}}
    grouping: {defaultPriorityClass: inference}

- apiVersion: run.ai/v1alpha1
  kind: Karta
  spec:
    structureDefinition:
      rootComponent: {name: workload, kind: {group: amlarc.azureml.com, version: v1alpha1, kind: AmlJob}, statusDefinition: {}}
    grouping:
      shapePath: '{minMember: (.spec.job.options.envs.AZUREML_NODE_COUNT | whole("AZUREML_NODE_COUNT"; 1))}'
