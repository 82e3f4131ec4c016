- name: Knative Service
  workload:
    apiVersion: serving.knative.dev/v1
    kind: Service
    metadata: {name: chat, labels: {kai.scheduler/queue: serving}}
    spec:
      template:
        metadata: {annotations: &two {autoscaling.knative.dev/min-scale: "2"}}
        spec: &gpus {containers: [{name: main, image: none, resources: {limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 1}}}]}
    status: {conditions: [{type: Ready, status: "True"}]}
  described: 2 pods, 2 GPUs, 16 CPU, 64Gi; gang of 2; Running
  children:
  - {apiVersion: serving.knative.dev/v1, kind: Revision, name: chat-1, spec: *gpus}
  - {apiVersion: serving.knative.dev/v1, kind: Revision, name: chat-2, annotations: *two, spec: *gpus}
  - {name: old, owner: Revision/chat-1, labels: {serving.knative.dev/revision: chat-1}}
  - {name: new, owner: Revision/chat-2, labels: {serving.knative.dev/revision: chat-2}}
  groups: |
    pg-chat-1-<Revision> serving inference min=1: old
    pg-chat-2-<Revision> serving inference min=2: new

- name: InferenceService
  workload:
    apiVersion: serving.kserve.io/v1beta1
    kind: InferenceService
    metadata: {name: iris}
    spec:
      predictor:
        minReplicas: 2
        pytorch: {storageUri: "pvc://models/iris", resources: {limits: {nvidia.com/gpu: 1}}}
      transformer: {containers: [{name: main, image: none, resources: {requests: {cpu: 1, memory: 2Gi}}}]}
  described: 3 pods, 2 GPUs, 1 CPU, 2Gi; gang of 1; Undefined
  children:
  - {apiVersion: apps/v1, kind: Deployment, name: predictor, labels: {priorityClassName: inference}}
  - {name: predictor-a, owner: Deployment/predictor}
  groups: "pg-iris-<InferenceService> default-queue inference min=1: predictor-a"

- name: PodCliqueSet
  also: [grove.io/v1alpha1 PodGangSet]
  workload:
    apiVersion: grove.io/v1alpha1
    kind: PodCliqueSet
    metadata: {name: llm, labels: {kai.scheduler/queue: serving}}
    spec:
      replicas: 2
      template:
        cliques:
        - {name: router, spec: {roleName: router, replicas: 1, podSpec: {containers: [{name: main, image: none, resources: {requests: {cpu: 1, memory: 2Gi}}}]}}}
        - {name: decode, spec: {roleName: decode, replicas: 2, podSpec: *gpus}}
        podCliqueScalingGroups: [{name: decoders, cliqueNames: [decode], replicas: 3}]
  described: 14 pods, 12 GPUs, 98 CPU, 388Gi; Undefined
  children:
  - apiVersion: scheduler.grove.io/v1alpha1
    kind: PodGang
    name: llm-0
    annotations: {grove.io/topology-name: dc}
    spec:
      priorityClassName: inference
      topologyConstraint: {packConstraint: {required: zone}}
      topologyConstraintGroupConfigs: [{name: decoders, podGroupNames: [decode], topologyConstraint: {packConstraint: {preferred: rack}}}]
      podgroups:
      - {name: router, minReplicas: 1, podReferences: [{name: router-a}]}
      - {name: decode, minReplicas: 2, podReferences: []}
  - {name: router-a, labels: {grove.io/podgang: llm-0}}
  - {name: decode-a, labels: {grove.io/podgang: llm-0, grove.io/podclique: decode}}
  groups: |
    pg-llm-0-<PodGang> serving inference min=3 near=dc/zone/
      decoders near=dc//rack
      router min=1: router-a
      decoders/decode min=2: decode-a

- name: DynamoGraphDeployment
  workload:
    apiVersion: nvidia.com/v1alpha1
    kind: DynamoGraphDeployment
    metadata: {name: graph, labels: {kai.scheduler/queue: serving}}
    spec:
      services:
        Frontend: {componentType: frontend}
        Worker:
          replicas: 2
          multinode: {nodeCount: 2}
          resources: {requests: {cpu: "4"}, limits: {gpu: "8", custom: {rdma/ib: "8"}}}
          extraPodSpec: {mainContainer: {image: none}}
    status: {state: successful}
  described: 5 pods, 32 GPUs, 16 CPU, 0; Running
  children: &grove
  - {apiVersion: grove.io/v1alpha1, kind: PodCliqueSet, name: graph}
  - {apiVersion: scheduler.grove.io/v1alpha1, kind: PodGang, name: graph-0, spec: {podgroups: [{name: worker, minReplicas: 2}]}}
  - {name: worker-a, owner: PodCliqueSet/graph, labels: {grove.io/podgang: graph-0, grove.io/podclique: worker}}
  groups: &one-gang |
    pg-graph-0-<PodGang> serving train min=2
      worker min=2: worker-a

- name: DynamoGraphDeployment with templates
  workload:
    apiVersion: nvidia.com/v1beta1
    kind: DynamoGraphDeployment
    metadata: {name: graph, labels: {kai.scheduler/queue: serving}}
    spec: {components: [{name: frontend}, {name: worker, multinode: {nodeCount: 2}, podTemplate: {spec: *gpus}}]}
  described: 3 pods, 2 GPUs, 16 CPU, 64Gi; Undefined
  children: *grove
  groups: *one-gang
