# Between them, these make Allot use each of its permissions.
apiVersion: kai.resources/v1alpha1
kind: NodePool
metadata: {name: spare}
spec: {labelKey: kind, labelValue: spare}
---
apiVersion: kai.resources/v1alpha1
kind: Department
metadata: {name: research}
spec:
  queues: [{nodepool: default}]
---
apiVersion: kai.resources/v1alpha1
kind: Project
metadata: {name: vision}
spec:
  parent: research
  enforceKaiScheduler: true
  queues: [{nodepool: default}]
---
apiVersion: allot.sh/v1alpha1
kind: Budget
metadata: {name: research}
spec: {percent: 50, window: 168h}
---
apiVersion: allot.sh/v1alpha1
kind: QueuePolicy
metadata: {name: vision}
spec: {project: vision, limits: {maxRuntime: 7d}}
---
apiVersion: run.ai/v1alpha1
kind: Karta
metadata: {name: replica-sets}
spec:
  structureDefinition:
    rootComponent:
      name: set
      kind: {group: apps, version: v1, kind: ReplicaSet}
      statusDefinition: {}
---
apiVersion: batch/v1
kind: Job
metadata: {name: low}
spec:
  template:
    spec:
      schedulerName: allot
      restartPolicy: Never
      containers:
      - {name: main, image: train, resources: {limits: {nvidia.com/gpu: 4}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: fraction
  annotations: {gpu-fraction: "0.5"}
spec:
  schedulerName: allot
  nodeSelector: {kubernetes.io/hostname: small}
  containers:
  - {name: main, image: notebook}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: nic}
spec: {}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: nics}
spec:
  driver: nic.example.com
  nodeName: big
  pool: {name: big, generation: 1, resourceSliceCount: 1}
  devices: [{name: nic0}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: nic}
spec:
  devices:
    requests:
    - {name: nic, exactly: {deviceClassName: nic}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec: {storageClassName: local, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /disk}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: disk}
spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: claims}
spec:
  schedulerName: allot
  resourceClaims: [{name: nic, resourceClaimName: nic}]
  volumes: [{name: disk, persistentVolumeClaim: {claimName: disk}}]
  containers:
  - {name: main, image: loader}
