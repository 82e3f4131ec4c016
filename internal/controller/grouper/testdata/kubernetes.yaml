- name: Pod
  workload:
    apiVersion: v1
    kind: Pod
    metadata: {name: shell, labels: {kai.scheduler/queue: vision}}
    spec:
      initContainers: [{name: fetch, image: none, resources: {requests: {cpu: 6}}}]
      containers: [{name: main, image: none, resources: {requests: {cpu: 2}, limits: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 1}}}]
    status: {phase: Running}
  described: 1 pods, 1 GPUs, 6 CPU, 8Gi; gang of 1; Running
  groups: "pg-shell-<Pod> vision train min=1: shell"

- name: Spark driver
  workload:
    apiVersion: v1
    kind: Pod
    metadata: {name: driver, labels: {spark-app-name: etl, spark-app-selector: spark-41ab, spark-role: driver}}
    spec: {containers: [{name: main, image: none}]}
  described: 1 pods, 0 GPUs, 0 CPU, 0; gang of 1; Undefined
  children: [{name: exec-1, labels: {spark-app-name: etl, spark-app-selector: spark-41ab, spark-role: executor}}]
  groups: |
    spark-41ab default-queue train min=1: driver exec-1
      followers in [""] ownLeader=true atLeast=1 near= need 0 GPUs, 1000m, 1408Mi

- name: Job as a gang
  workload:
    apiVersion: batch/v1
    kind: Job
    metadata:
      name: train
      labels: {kai.scheduler/queue: vision}
      annotations: {kai.scheduler/batch-min-member: "2", kai.scheduler/topology: dc, kai.scheduler/topology-preferred-placement: rack}
    spec:
      parallelism: 8
      completions: 2
      template: &batch
        spec: {restartPolicy: Never, containers: [{name: main, image: none, resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 2}}}]}
    status: {active: 2, ready: 2}
  described: 2 pods, 4 GPUs, 8 CPU, 32Gi; gang of 2; Running
  children: [{name: train-a}, {name: train-b}]
  groups: "pg-train-<Job> vision train min=2 near=dc//rack: train-a train-b"

- name: Job with defaults
  workload: {apiVersion: batch/v1, kind: Job, metadata: {name: eval}, spec: {suspend: true, template: *batch}}
  described: 1 pods, 2 GPUs, 4 CPU, 16Gi; gang of 1; Suspended
  children: [{name: eval-a, labels: {kai.scheduler/queue: speech}}]
  groups: "pg-eval-<Job> speech train min=1: eval-a"

- name: CronJob
  workload:
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: nightly, labels: {kai.scheduler/queue: unread}}
    spec: {schedule: "0 3 * * *", jobTemplate: {spec: {parallelism: 3, template: *batch}}}
  described: 3 pods, 6 GPUs, 12 CPU, 48Gi; gang of 1; Undefined
  children:
  - {apiVersion: batch/v1, kind: Job, name: mon, labels: {kai.scheduler/queue: vision}, annotations: {kai.scheduler/batch-min-member: "3"}}
  - {apiVersion: batch/v1, kind: Job, name: tue}
  - {name: mon-a, owner: Job/mon}
  - {name: tue-a, owner: Job/tue}
  groups: |
    pg-mon-<Job> vision train min=1: mon-a
    pg-tue-<Job> default-queue train min=1: tue-a

- name: Deployment
  workload:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: chat, labels: {kai.scheduler/queue: serving}}
    spec:
      replicas: 3
      selector: {matchLabels: {app: chat}}
      template: &server
        metadata: {labels: {app: chat}, annotations: {gpu-fraction: "0.1"}}
        spec: {containers: [{name: main, image: none, resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
    status: {replicas: 3, readyReplicas: 2}
  described: 3 pods, 0.3 GPUs, 1500m CPU, 3Gi; gang of 1; Running Degraded
  children:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: chat-5d, labels: {priorityClassName: build}}
  - {name: chat-a, owner: ReplicaSet/chat-5d}
  - {name: chat-b, owner: ReplicaSet/chat-5d}
  groups: "pg-chat-<Deployment> serving inference min=1: chat-a chat-b"

- name: Deployment with a group for each pod
  workload:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: chat, annotations: {allot.sh/group-per-pod: "true"}}
    spec: {replicas: 2, selector: {matchLabels: {app: chat}}, template: *server}
  described: 2 pods, 0.2 GPUs, 1 CPU, 2Gi; gang of 1; Undefined
  children: [{name: chat-a}, {name: chat-b}]
  groups: |
    pg-chat-a-<Pod> default-queue inference min=1: chat-a
    pg-chat-b-<Pod> default-queue inference min=1: chat-b

- name: StatefulSet with defaults
  workload: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: index}, spec: {selector: {matchLabels: {app: chat}}, template: *server}}
  described: 1 pods, 0.1 GPUs, 500m CPU, 1Gi; gang of 1; Undefined
  children: [{name: index-0}, {name: index-1}]
  groups: "pg-index-<StatefulSet> default-queue train min=1: index-0 index-1"

- name: Deployment as a gang
  workload:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: chat, annotations: &pair {kai.scheduler/batch-min-member: "2"}}
    spec: {replicas: 2, selector: {matchLabels: {app: chat}}, template: *server}
  described: 2 pods, 0.2 GPUs, 1 CPU, 2Gi; gang of 2; Undefined
  children: [{name: chat-a}, {name: chat-b}]
  groups: "pg-chat-<Deployment> default-queue inference min=2: chat-a chat-b"

- name: StatefulSet as a gang
  workload:
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: index, annotations: *pair}
    spec: {replicas: 2, podManagementPolicy: Parallel, selector: {matchLabels: {app: chat}}, template: *server}
  described: 2 pods, 0.2 GPUs, 1 CPU, 2Gi; gang of 2; Undefined
  children: [{name: index-0}, {name: index-1}]
  groups: "pg-index-<StatefulSet> default-queue train min=2: index-0 index-1"
