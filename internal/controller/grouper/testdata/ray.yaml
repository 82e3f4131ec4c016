- name: RayCluster
  also: [ray.io/v1alpha1 RayCluster]
  workload:
    apiVersion: ray.io/v1
    kind: RayCluster
    metadata: {name: rl, labels: {ray.io/priority-class-name: build, priorityClassName: inference}}
    spec:
      headGroupSpec: &head
        template:
          spec: {containers: [{name: main, image: none, resources: {requests: {cpu: 1, memory: 2Gi}}}]}
      workerGroupSpecs:
      - groupName: GPU_hosts
        replicas: 2
        minReplicas: 1
        maxReplicas: 4
        numOfHosts: 3
        template: &gpus
          metadata: {annotations: {kai.scheduler/topology: dc, kai.scheduler/topology-required-placement: rack}}
          spec: {containers: [{name: main, image: none, resources: {limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 1}}}]}
      - {replicas: 2, template: *gpus}
      - {groupName: idle, template: *gpus}
    status: {state: ready}
  described: 9 pods, 8 GPUs, 65 CPU, 258Gi; gang of 6; Running
  children:
  - {name: head, labels: {ray.io/group: headgroup}}
  - {name: host-a, labels: {ray.io/group: GPU_hosts}}
  groups: |
    pg-rl-<RayCluster> default-queue build min=6
      headgroup min=1: head
      gpu-hosts min=3 near=dc/rack/: host-a
      worker-group-1 min=2 near=dc/rack/

- name: RayJob that has been scaled down
  also: [ray.io/v1alpha1 RayJob]
  workload:
    apiVersion: ray.io/v1
    kind: RayJob
    metadata: {name: rl}
    spec:
      entrypoint: python train.py
      rayClusterSpec: &cluster {headGroupSpec: *head, workerGroupSpecs: [{groupName: gpu, replicas: 4, template: *gpus}]}
    status: {jobDeploymentStatus: Running}
  described: 5 pods, 4 GPUs, 33 CPU, 130Gi; gang of 5; Running
  children:
  - {apiVersion: ray.io/v1, kind: RayCluster, name: rl-x, spec: {headGroupSpec: *head, workerGroupSpecs: [{groupName: gpu, replicas: 2}]}}
  - {name: head, owner: RayCluster/rl-x, labels: {ray.io/group: headgroup, ray.io/cluster: rl-x}}
  - {apiVersion: batch/v1, kind: Job, name: submit}
  - {name: submit-a, owner: Job/submit}
  groups: |
    pg-rl-<RayJob> default-queue train min=4
      headgroup min=1: head
      gpu min=2
      submitter min=1: submit-a

- name: RayService
  also: [ray.io/v1alpha1 RayService]
  workload: {apiVersion: ray.io/v1, kind: RayService, metadata: {name: serve}, spec: {rayClusterConfig: *cluster}}
  described: 5 pods, 4 GPUs, 33 CPU, 130Gi; gang of 5; Undefined
  children:
  - {apiVersion: ray.io/v1, kind: RayCluster, name: serve-x, spec: *cluster}
  - {name: gpu-a, owner: RayCluster/serve-x, labels: {ray.io/group: gpu, ray.io/cluster: serve-x}}
  groups: |
    pg-serve-<RayService> default-queue train min=5
      headgroup min=1
      gpu min=4 near=dc/rack/: gpu-a

- name: RayCluster that requires a level and names no topology
  workload:
    apiVersion: ray.io/v1
    kind: RayCluster
    metadata: {name: rl}
    spec:
      headGroupSpec:
        template:
          metadata: {annotations: {kai.scheduler/topology-required-placement: rack}}
          spec: {containers: [{name: main, image: none, resources: {requests: {cpu: 1, memory: 2Gi}}}]}
    status: {state: ready}
  described: 1 pods, 0 GPUs, 1 CPU, 2Gi; gang of 1; Running
  children:
  - {name: head, labels: {ray.io/group: headgroup}}
  groups: |
    pg-rl-<RayCluster> default-queue train min=1
      headgroup min=1 near=/rack/: head

- name: RayCluster that autoscales
  workload:
    apiVersion: ray.io/v1
    kind: RayCluster
    metadata: {name: rl}
    spec:
      enableInTreeAutoscaling: true
      headGroupSpec: *head
      workerGroupSpecs: [{groupName: gpu, replicas: 3, minReplicas: 0, template: *gpus}, {groupName: base, replicas: 2, minReplicas: 1, template: *gpus}]
  described: 6 pods, 5 GPUs, 41 CPU, 162Gi; gang of 2; Undefined
  children:
  - {name: gpu-a, labels: {ray.io/group: gpu}}
  groups: |
    pg-rl-<RayCluster> default-queue train min=2
      headgroup min=1
      gpu min=0 near=dc/rack/: gpu-a
      base min=1 near=dc/rack/

- name: RayCluster that asks for more than its maximum
  workload:
    apiVersion: ray.io/v1
    kind: RayCluster
    metadata: {name: rl}
    spec: {headGroupSpec: *head, workerGroupSpecs: [{groupName: gpu, replicas: 5, maxReplicas: 2, template: *gpus}]}
  described: 3 pods, 2 GPUs, 17 CPU, 66Gi; gang of 3; Undefined
  children:
  - {name: gpu-a, labels: {ray.io/group: gpu}}
  groups: |
    pg-rl-<RayCluster> default-queue train min=3
      headgroup min=1
      gpu min=2 near=dc/rack/: gpu-a
