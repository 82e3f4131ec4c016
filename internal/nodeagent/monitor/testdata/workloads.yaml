apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: strict
  annotations: {allot.sh/idle-timeout: 30m}
spec: {resources: {}}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: lenient
  annotations: {allot.sh/idle-timeout: 2h}
spec: {parentQueue: strict, resources: {}}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: malformed
  annotations: {allot.sh/idle-timeout: soon}
spec: {resources: {}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: job
  labels: {kai.scheduler/queue: lenient}
spec:
  template:
    metadata:
      labels: {is: job}
    spec:
      nodeName: ours
      restartPolicy: Never
      containers: [{name: main, image: idle, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata: {name: gang}
spec: {queue: lenient, minMember: 3}
---
apiVersion: v1
kind: Pod
metadata:
  name: half-of-a-gang
  labels: {is: half-of-a-gang, kai.scheduler/queue: lenient}
  annotations: {pod-group-name: gang}
spec:
  nodeName: ours
  containers: [{name: main, image: idle, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: rest-of-a-gang
  labels: {is: rest-of-a-gang, kai.scheduler/queue: lenient}
  annotations: {pod-group-name: gang}
spec:
  nodeName: ours
  containers: [{name: main, image: idle, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: launcher
  labels: {is: launcher, kai.scheduler/queue: lenient}
  annotations: {pod-group-name: gang}
spec:
  nodeName: ours
  containers: [{name: main, image: idle}]
---
apiVersion: v1
kind: Pod
metadata:
  name: no-gpu
  labels: {is: no-gpu, kai.scheduler/queue: lenient}
spec:
  nodeName: ours
  containers: [{name: main, image: idle}]
---
apiVersion: v1
kind: Pod
metadata:
  name: untimed
  labels: {is: untimed, kai.scheduler/queue: malformed}
spec:
  nodeName: ours
  containers: [{name: main, image: idle, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: guarded
  labels: {is: guarded, kai.scheduler/queue: lenient}
spec:
  nodeName: ours
  containers: [{name: main, image: idle, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: guarded}
spec:
  minAvailable: 1
  selector: {matchLabels: {is: guarded}}
---
apiVersion: allot.sh/v1alpha1
kind: Budget
metadata: {name: lenient}
spec: {percent: 50}
