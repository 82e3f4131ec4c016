apiVersion: v1
kind: Pod
metadata: {name: urgent}
spec:
  schedulerName: allot
  priorityClassName: build-preemptible
  containers:
  - {name: main, image: train, resources: {limits: {nvidia.com/gpu: 4}}}
