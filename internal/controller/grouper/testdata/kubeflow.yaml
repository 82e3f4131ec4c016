- name: PyTorchJob
  workload:
    apiVersion: kubeflow.org/v1
    kind: PyTorchJob
    metadata: {name: bert, labels: {kai.scheduler/queue: speech}}
    spec:
      pytorchReplicaSpecs:
        Master:
          template: &gpus
            spec: {containers: [{name: main, image: none, resources: {limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 2}}}]}
        Worker: {replicas: 3, template: *gpus}
    status: {conditions: [{type: Created, status: "True"}]}
  described: 4 pods, 8 GPUs, 32 CPU, 128Gi; gang of 4; Pending
  children:
  - {name: master-0, labels: {training.kubeflow.org/replica-type: master, training.kubeflow.org/replica-index: "0"}}
  - {name: worker-0, labels: {training.kubeflow.org/replica-type: worker, training.kubeflow.org/replica-index: "0"}}
  groups: |
    pg-bert-<PyTorchJob> speech train min=4
      master min=1: master-0
      worker min=3: worker-0

- name: PyTorchJob with no workers
  workload: {apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: bert}, spec: {pytorchReplicaSpecs: {Master: {template: *gpus}}}}
  described: 1 pods, 2 GPUs, 8 CPU, 32Gi; gang of 1; Undefined
  children:
  - {name: master-0, labels: {training.kubeflow.org/replica-type: master, training.kubeflow.org/replica-index: "0"}}
  groups: |
    pg-bert-<PyTorchJob> default-queue train min=1
      master min=1: master-0

- name: PyTorchJob that is elastic, in segments
  workload:
    apiVersion: kubeflow.org/v1
    kind: PyTorchJob
    metadata: {name: bert, annotations: {kai.scheduler/topology: dc, kai.scheduler/topology-required-placement: zone}}
    spec:
      elasticPolicy: {minReplicas: 3, maxReplicas: 8}
      pytorchReplicaSpecs:
        Worker:
          replicas: 5
          template:
            <<: *gpus
            metadata: {annotations: {kai.scheduler/segment-size: "2", kai.scheduler/segment-topology-preferred-placement: rack}}
  described: 5 pods, 10 GPUs, 40 CPU, 160Gi; gang of 4; Undefined
  children:
  - {name: worker-0, labels: {training.kubeflow.org/replica-type: worker, training.kubeflow.org/replica-index: "0"}}
  - {name: worker-1, labels: {training.kubeflow.org/replica-type: worker, training.kubeflow.org/replica-index: "1"}}
  - {name: worker-2, labels: {training.kubeflow.org/replica-type: worker, training.kubeflow.org/replica-index: "2"}}
  - {name: worker-3, labels: {training.kubeflow.org/replica-type: worker, training.kubeflow.org/replica-index: "3"}}
  - {name: worker-4, labels: {training.kubeflow.org/replica-type: worker, training.kubeflow.org/replica-index: "4"}}
  groups: |
    pg-bert-<PyTorchJob> default-queue train min=4 near=dc/zone/
      worker
      worker/worker-0 min=2 near=dc//rack: worker-0 worker-1
      worker/worker-1 min=2 near=dc//rack: worker-2 worker-3
      worker/worker-2 min=0 near=dc//rack: worker-4

- name: TFJob
  workload:
    apiVersion: kubeflow.org/v1
    kind: TFJob
    metadata: {name: rank}
    spec:
      tfReplicaSpecs:
        PS:
          replicas: 2
          template: &cpus
            spec: {containers: [{name: main, image: none, resources: {requests: {cpu: 1, memory: 2Gi}}}]}
        Chief: {template: *gpus}
        Worker: {replicas: 4, template: *gpus}
    status: {conditions: [{type: Created, status: "True"}, {type: Running, status: "True"}]}
  described: 7 pods, 10 GPUs, 42 CPU, 164Gi; gang of 7; Running
  children:
  - {name: ps-0, labels: {training.kubeflow.org/replica-type: ps, training.kubeflow.org/replica-index: "0"}}
  - {name: worker-0, labels: {training.kubeflow.org/replica-type: worker, training.kubeflow.org/replica-index: "0"}}
  groups: "pg-rank-<TFJob> default-queue train min=7: ps-0 worker-0"

- name: XGBoostJob
  workload:
    apiVersion: kubeflow.org/v1
    kind: XGBoostJob
    metadata: {name: trees}
    spec:
      runPolicy: {suspend: true, schedulingPolicy: {minAvailable: 2}}
      xgbReplicaSpecs: {Master: {template: *cpus}, Worker: {replicas: 2, template: *cpus}}
  described: 3 pods, 0 GPUs, 3 CPU, 6Gi; gang of 2; Suspended
  children: &one-worker
  - {name: worker-0, labels: {training.kubeflow.org/replica-type: worker, training.kubeflow.org/replica-index: "0"}}
  groups: "pg-trees-<XGBoostJob> default-queue train min=2: worker-0"

- name: JAXJob
  workload: {apiVersion: kubeflow.org/v1, kind: JAXJob, metadata: {name: vit}, spec: {jaxReplicaSpecs: {Worker: {replicas: 4, template: *gpus}}}}
  described: 4 pods, 8 GPUs, 32 CPU, 128Gi; gang of 4; Undefined
  children: *one-worker
  groups: "pg-vit-<JAXJob> default-queue train min=4: worker-0"

- name: MPIJob before its launcher
  also: [kubeflow.org/v1 MPIJob]
  workload: &mpi
    apiVersion: kubeflow.org/v2beta1
    kind: MPIJob
    metadata: {name: ring}
    spec:
      launcherCreationPolicy: WaitForWorkersReady
      mpiReplicaSpecs: {Launcher: {template: *cpus}, Worker: {replicas: 2, template: *gpus}}
  described: 3 pods, 4 GPUs, 17 CPU, 66Gi; gang of 2; Undefined
  children: [{name: worker-0, labels: {training.kubeflow.org/job-role: worker}}]
  groups: "pg-ring-<MPIJob> default-queue train min=2: worker-0"

- name: MPIJob with its launcher
  workload: *mpi
  described: 3 pods, 4 GPUs, 17 CPU, 66Gi; gang of 2; Undefined
  children:
  - {name: worker-0, labels: {training.kubeflow.org/job-role: worker}}
  - {apiVersion: batch/v1, kind: Job, name: launcher}
  - {name: launcher-x, owner: Job/launcher, labels: {training.kubeflow.org/job-role: launcher}}
  groups: "pg-ring-<MPIJob> default-queue train min=3: launcher-x worker-0"

- name: TrainJob
  workload:
    apiVersion: trainer.kubeflow.org/v1alpha1
    kind: TrainJob
    metadata: {name: tune, labels: {kai.scheduler/queue: speech, priorityClassName: build}}
    spec:
      runtimeRef: {name: torch-distributed}
      trainer: {numNodes: 2, image: none, resourcesPerNode: {limits: {nvidia.com/gpu: 8}}}
  described: 2 pods, 16 GPUs, 0 CPU, 0; Undefined
  children:
  - {apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, name: tune, spec: {replicatedJobs: [{name: node, template: {spec: {parallelism: 2}}}]}}
  - {name: node-0-0, labels: {jobset.sigs.k8s.io/replicatedjob-name: node, jobset.sigs.k8s.io/job-index: "0"}, owner: JobSet/tune}
  groups: |
    pg-tune-<JobSet> speech build minSubGroup=1
      node minSubGroup=1
      node/node-replica-0 min=2: node-0-0

- name: Notebook
  also: [kubeflow.org/v1beta1 Notebook]
  workload: {apiVersion: kubeflow.org/v1, kind: Notebook, metadata: {name: lab}, spec: {template: *gpus}, status: {readyReplicas: 1}}
  described: 1 pods, 2 GPUs, 8 CPU, 32Gi; gang of 1; Running
  children:
  - {apiVersion: apps/v1, kind: StatefulSet, name: lab}
  - {name: lab-0, owner: StatefulSet/lab}
  groups: "pg-lab-<Notebook> default-queue build min=1: lab-0"
