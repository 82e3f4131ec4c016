# Without shutdownAfterJobFinishes, it cannot be suspended.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: kept
  labels: {kai.scheduler/queue: strict}
spec: {}
---
apiVersion: v1
kind: Pod
metadata:
  name: head
  labels: {is: head}
spec:
  nodeName: ours
  containers: [{name: main, image: idle, resources: {limits: {nvidia.com/gpu: 1}}}]
