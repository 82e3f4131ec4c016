- name: JobSet
  workload:
    apiVersion: jobset.x-k8s.io/v1alpha2
    kind: JobSet
    metadata: {name: train, labels: {kai.scheduler/queue: vision}}
    spec:
      replicatedJobs:
      - name: leader
        template:
          spec:
            template: &gpus
              spec: {containers: [{name: main, image: none, resources: {limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 4}}}]}
      - name: workers
        replicas: 1
        template:
          metadata:
            annotations: {kai.scheduler/topology: dc, kai.scheduler/topology-required-placement: rack}
          spec: {parallelism: 2, completions: 2, template: *gpus}
  described: 3 pods, 12 GPUs, 24 CPU, 96Gi; gang of 3; Undefined
  children:
  - {apiVersion: batch/v1, kind: Job, name: leader-0}
  - {apiVersion: batch/v1, kind: Job, name: workers-0}
  - {name: leader-0-0, labels: {jobset.sigs.k8s.io/replicatedjob-name: leader, jobset.sigs.k8s.io/job-index: "0"}, owner: Job/leader-0}
  - {name: workers-0-0, labels: {jobset.sigs.k8s.io/replicatedjob-name: workers, jobset.sigs.k8s.io/job-index: "0"}, owner: Job/workers-0}
  - {name: workers-0-1, labels: {jobset.sigs.k8s.io/replicatedjob-name: workers, jobset.sigs.k8s.io/job-index: "0"}, owner: Job/workers-0}
  groups: |
    pg-train-<JobSet> vision train minSubGroup=2
      leader minSubGroup=1
      leader/leader-replica-0 min=1: leader-0-0
      workers minSubGroup=1
      workers/workers-replica-0 min=2 near=dc/rack/: workers-0-0 workers-0-1

- name: JobSet in order
  workload:
    apiVersion: jobset.x-k8s.io/v1alpha2
    kind: JobSet
    metadata: {name: train}
    spec:
      startupPolicy: {startupPolicyOrder: InOrder}
      replicatedJobs:
      - {name: driver, template: {spec: {template: *gpus}}}
      - {name: spare, replicas: 0, template: {spec: {template: *gpus}}}
      - name: workers
        replicas: 2
        template:
          metadata: {annotations: {kai.scheduler/batch-min-member: "3"}}
          spec: {parallelism: 4, template: *gpus}
    status: {conditions: [{type: Completed, status: "True"}]}
  described: 9 pods, 36 GPUs, 72 CPU, 288Gi; gang of 1; Completed
  children:
  - {name: workers-1-0, labels: {jobset.sigs.k8s.io/replicatedjob-name: workers, jobset.sigs.k8s.io/job-index: "1"}}
  groups: |
    pg-train-<JobSet> default-queue train minSubGroup=2
      driver minSubGroup=1
      driver/driver-replica-0 min=0
      workers minSubGroup=2
      workers/workers-replica-0 min=3
      workers/workers-replica-1 min=3: workers-1-0

- name: JobSet whose trainer has followed its initializers
  workload:
    apiVersion: jobset.x-k8s.io/v1alpha2
    kind: JobSet
    metadata: {name: train}
    spec:
      replicatedJobs:
      - {name: data, template: {spec: {template: *gpus}}}
      - {name: model, template: {spec: {template: *gpus}}}
      - {name: node, dependsOn: &both [{name: data, status: Complete}, {name: model, status: Complete}], template: {spec: {parallelism: 2, template: *gpus}}}
      - {name: reader, dependsOn: *both, template: {spec: {template: *gpus}}}
      - {name: export, dependsOn: [{name: node, status: Complete}], template: {spec: {template: *gpus}}}
  described: 6 pods, 24 GPUs, 48 CPU, 192Gi; gang of 2; Undefined
  children:
  - {name: model-0-0, labels: {jobset.sigs.k8s.io/replicatedjob-name: model, jobset.sigs.k8s.io/job-index: "0"}}
  - {name: node-0-0, labels: {jobset.sigs.k8s.io/replicatedjob-name: node, jobset.sigs.k8s.io/job-index: "0"}}
  groups: |
    pg-train-<JobSet> default-queue train minSubGroup=4
      data minSubGroup=1
      data/data-replica-0 min=0
      model minSubGroup=1
      model/model-replica-0 min=1: model-0-0
      node minSubGroup=1
      node/node-replica-0 min=2: node-0-0
      reader minSubGroup=1
      reader/reader-replica-0 min=1
      export minSubGroup=1
      export/export-replica-0 min=1

- name: JobSet with an exclusive topology
  workload:
    apiVersion: jobset.x-k8s.io/v1alpha2
    kind: JobSet
    metadata: {name: train, annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}}
    spec:
      replicatedJobs:
      - {name: w, template: {spec: {parallelism: 2, template: *gpus}}}
      - name: labelled
        template:
          metadata: {annotations: {alpha.jobset.sigs.k8s.io/node-selector: "true"}}
          spec: {parallelism: 2, template: *gpus}
  described: 4 pods, 16 GPUs, 32 CPU, 128Gi; gang of 4; Undefined
  children:
  - {name: w-0-0, labels: {jobset.sigs.k8s.io/replicatedjob-name: w, jobset.sigs.k8s.io/job-index: "0"}}
  groups: |
    pg-train-<JobSet> default-queue train minSubGroup=2
      w minSubGroup=1
      w/w-replica-0 min=2: w-0-0
      labelled minSubGroup=1
      labelled/labelled-replica-0 min=2
      followers in ["w"] ownLeader=true atLeast=0 near=rack need 4 GPUs, 8000m, 32768Mi

- name: LeaderWorkerSet with an exclusive topology
  workload:
    apiVersion: leaderworkerset.x-k8s.io/v1
    kind: LeaderWorkerSet
    metadata: {name: llm, annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: rack}}
    spec: {leaderWorkerTemplate: {size: 3, workerTemplate: *gpus}}
  described: 3 pods, 12 GPUs, 24 CPU, 96Gi; gang of 3; Undefined
  children:
  - {name: llm-0-0, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "0"}}
  groups: |
    pg-llm-<LeaderWorkerSet>-group-0 default-queue train min=3
      leader min=1: llm-0-0
      workers min=2
      followers in ["workers"] ownLeader=false atLeast=0 near=rack need 4 GPUs, 8000m, 32768Mi

- name: LeaderWorkerSet
  workload:
    apiVersion: leaderworkerset.x-k8s.io/v1
    kind: LeaderWorkerSet
    metadata: {name: llm, labels: {kai.scheduler/queue: serving}}
    spec:
      replicas: 3
      leaderWorkerTemplate: {size: 4, workerTemplate: *gpus}
    status: {conditions: [{type: Progressing, status: "True"}]}
  described: 12 pods, 48 GPUs, 96 CPU, 384Gi; gang of 4; Progressing
  children:
  - {apiVersion: apps/v1, kind: StatefulSet, name: llm}
  - {name: llm-0-0, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "0"}, owner: StatefulSet/llm}
  - {apiVersion: apps/v1, kind: StatefulSet, name: llm-0, owner: Pod/llm-0-0}
  - {name: llm-0-1, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "1"}, owner: StatefulSet/llm-0}
  - {name: llm-1-0, labels: {leaderworkerset.sigs.k8s.io/group-index: "1", leaderworkerset.sigs.k8s.io/worker-index: "0"}, owner: StatefulSet/llm, annotations: {leaderworkerset.sigs.k8s.io/size: "2"}}
  groups: |
    pg-llm-<LeaderWorkerSet>-group-0 serving train min=4
      leader min=1: llm-0-0
      workers min=3: llm-0-1
    pg-llm-<LeaderWorkerSet>-group-1 serving train min=2
      leader min=1: llm-1-0
      workers min=1

- name: LeaderWorkerSet with defaults
  workload: {apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: llm}, spec: {leaderWorkerTemplate: {workerTemplate: *gpus}}}
  described: 1 pods, 4 GPUs, 8 CPU, 32Gi; gang of 1; Undefined
  children:
  - {name: llm-0-0, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "0"}}
  groups: |
    pg-llm-<LeaderWorkerSet>-group-0 default-queue train min=1
      leader min=1: llm-0-0

- name: LeaderWorkerSet whose leader goes first
  workload:
    apiVersion: leaderworkerset.x-k8s.io/v1
    kind: LeaderWorkerSet
    metadata: {name: llm}
    spec: {replicas: 2, startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 3, workerTemplate: *gpus}}
  described: 6 pods, 24 GPUs, 48 CPU, 192Gi; gang of 1; Undefined
  children:
  - {name: llm-0-0, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "0"}}
  - {name: llm-1-0, labels: {leaderworkerset.sigs.k8s.io/group-index: "1", leaderworkerset.sigs.k8s.io/worker-index: "0"}}
  - {name: llm-1-1, labels: {leaderworkerset.sigs.k8s.io/group-index: "1", leaderworkerset.sigs.k8s.io/worker-index: "1"}}
  groups: |
    pg-llm-<LeaderWorkerSet>-group-0 default-queue train min=1
      leader min=1: llm-0-0
    pg-llm-<LeaderWorkerSet>-group-1 default-queue train min=3
      leader min=1: llm-1-0
      workers min=2: llm-1-1
      followers in ["workers"] ownLeader=false atLeast=0 near= need 4 GPUs, 8000m, 32768Mi

- name: LeaderWorkerSet in segments
  workload:
    apiVersion: leaderworkerset.x-k8s.io/v1
    kind: LeaderWorkerSet
    metadata: {name: llm, annotations: {kai.scheduler/topology: dc, kai.scheduler/segment-size: "2"}}
    spec:
      leaderWorkerTemplate:
        size: 4
        workerTemplate:
          <<: *gpus
          metadata: {annotations: {kai.scheduler/segment-topology-required-placement: rack}}
  described: 4 pods, 16 GPUs, 32 CPU, 128Gi; gang of 4; Undefined
  children:
  - {name: llm-0-0, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "0"}}
  - {name: llm-0-1, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "1"}}
  - {name: llm-0-2, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "2"}}
  - {name: llm-0-3, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "3"}}
  groups: |
    pg-llm-<LeaderWorkerSet>-group-0 default-queue train min=4 near=dc//
      segment-0 near=dc/rack/
      segment-0/leader min=1: llm-0-0
      segment-0/workers min=1: llm-0-1
      segment-1 min=2 near=dc/rack/: llm-0-2 llm-0-3

- name: LeaderWorkerSet with a leader beyond its segments
  workload:
    apiVersion: leaderworkerset.x-k8s.io/v1
    kind: LeaderWorkerSet
    metadata: {name: llm}
    spec: {leaderWorkerTemplate: {size: 5, subGroupPolicy: {subGroupSize: 2}, workerTemplate: *gpus}}
  described: 5 pods, 20 GPUs, 40 CPU, 160Gi; gang of 5; Undefined
  children: &five
  - {name: llm-0-0, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "0"}}
  - {name: llm-0-1, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "1"}}
  - {name: llm-0-2, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "2"}}
  - {name: llm-0-3, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "3"}}
  - {name: llm-0-4, labels: {leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "4"}}
  groups: |
    pg-llm-<LeaderWorkerSet>-group-0 default-queue train min=5
      segment-0
      segment-0/leader min=1: llm-0-0
      segment-0/workers min=2: llm-0-1 llm-0-2
      segment-1 min=2: llm-0-3 llm-0-4

- name: LeaderWorkerSet with its leader excluded
  workload:
    apiVersion: leaderworkerset.x-k8s.io/v1
    kind: LeaderWorkerSet
    metadata: {name: llm}
    spec:
      leaderWorkerTemplate:
        size: 5
        subGroupPolicy: {subGroupSize: 2, subGroupPolicyType: LeaderExcluded}
        leaderTemplate: {spec: {containers: [{name: main, image: none, resources: {requests: {cpu: 1, memory: 2Gi}}}]}}
        workerTemplate: *gpus
  described: 5 pods, 16 GPUs, 33 CPU, 130Gi; gang of 5; Undefined
  children: *five
  groups: |
    pg-llm-<LeaderWorkerSet>-group-0 default-queue train min=5
      leader min=1: llm-0-0
      segment-0 min=2: llm-0-1 llm-0-2
      segment-1 min=2: llm-0-3 llm-0-4
