- name: Argo Workflow
  workload:
    apiVersion: argoproj.io/v1alpha1
    kind: Workflow
    metadata: {name: flow, labels: {kai.scheduler/queue: vision}}
    spec:
      entrypoint: main
      templates:
      - {name: main, steps: [[{name: prepare, template: prepare}], [{name: train, template: train}]]}
      - {name: prepare, script: {image: none, source: "print(1)", resources: {requests: {cpu: 2}}}}
      - {name: train, container: {image: none, resources: {limits: {nvidia.com/gpu: 4}}}}
    status: {phase: Error}
  described: 2 pods, 4 GPUs, 2 CPU, 0; Failed
  children:
  - {name: prepare}
  - {apiVersion: batch/v1, kind: Job, name: train, annotations: {kai.scheduler/batch-min-member: "2"}}
  - {name: train-a, owner: Job/train}
  groups: |
    pg-prepare-<Pod> vision train min=1: prepare
    pg-train-<Job> vision train min=2: train-a

- name: SparkApplication
  workload:
    apiVersion: sparkoperator.k8s.io/v1beta2
    kind: SparkApplication
    metadata: {name: etl}
    spec:
      type: Scala
      image: none
      driver: {memory: 640m}
      executor: {instances: 2, cores: 4, memory: 10g, gpu: {name: nvidia.com/gpu, quantity: 1}}
    status: {applicationState: {state: RUNNING}}
  described: 3 pods, 2 GPUs, 9 CPU, 23Gi; gang of 1; Running
  children: [{name: driver}, {name: exec-1, owner: Pod/driver}]
  groups: |
    pg-etl-<SparkApplication> default-queue train min=1: driver exec-1
      followers in [""] ownLeader=true atLeast=1 near= need 1 GPUs, 4000m, 10240Mi

- name: TrainingWorkload
  also:
  - run.ai/v2alpha1 InteractiveWorkload
  - run.ai/v2alpha1 InferenceWorkload
  - run.ai/v2alpha1 DistributedWorkload
  - run.ai/v1alpha1 DistributedInferenceWorkload
  - run.ai/v1alpha1 WorkloadRunner
  - disaggregatedset.x-k8s.io/v1 DisaggregatedSet
  - ray.io/v1 RayCronJob
  workload: {apiVersion: run.ai/v2alpha1, kind: TrainingWorkload, metadata: {name: top, labels: {project: vision}}}
  described: 0 pods, 0 GPUs, 0 CPU, 0; Undefined
  children:
  - {apiVersion: run.ai/v1, kind: RunaiJob, name: job}
  - {name: job-0-7, owner: RunaiJob/job}
  groups: "pg-job-0-<RunaiJob> vision train min=1: job-0-7"

- name: RunaiJob
  workload: {apiVersion: run.ai/v1, kind: RunaiJob, metadata: {name: job}}
  described: 0 pods, 0 GPUs, 0 CPU, 0; gang of 1; Undefined
  children: [{name: job-abcde}]
  groups: "pg-job-<RunaiJob> default-queue train min=1: job-abcde"

- name: SPOTRequest
  workload: {apiVersion: egx.nvidia.io/v1, kind: SPOTRequest, metadata: {name: spot}}
  described: 0 pods, 0 GPUs, 0 CPU, 0; gang of 1; Undefined
  children: [{name: spot-a}]
  groups: "pg-spot-<SPOTRequest> default-queue inference min=1: spot-a"

- name: AmlJob
  workload: {apiVersion: amlarc.azureml.com/v1alpha1, kind: AmlJob, metadata: {name: run}, spec: {job: {options: {envs: {AZUREML_NODE_COUNT: "3"}}}}}
  described: 0 pods, 0 GPUs, 0 CPU, 0; gang of 3; Undefined
  children: [{name: run-a}]
  groups: "pg-run-<AmlJob> default-queue train min=3: run-a"
