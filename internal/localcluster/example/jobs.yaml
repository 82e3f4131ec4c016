# A gang with a hand-written PodGroup: its three pods start together or not at all.
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  name: pretrain
  namespace: default
spec:
  queue: language
  minMember: 3
  priorityClassName: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  namespace: default
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      annotations:
        pod-group-name: pretrain
        kai.scheduler/skip-podgrouper: "true"
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/train
          resources:
            limits: {nvidia.com/gpu: 8}
---
# A gang that may not be evicted, and so must fit in its queue's quota.
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  name: chat
  namespace: default
spec:
  queue: serving
  minMember: 2
  priorityClassName: inference
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
  namespace: default
spec:
  replicas: 2
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
      annotations:
        pod-group-name: chat
        kai.scheduler/skip-podgrouper: "true"
    spec:
      schedulerName: kai-scheduler
      containers:
        - name: main
          image: example.com/serve
          resources:
            limits: {nvidia.com/gpu: 2}
---
# Short trials, six at a time, that go over their queue's quota while GPUs are idle.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: default
  labels:
    kai.scheduler/queue: vision
spec:
  completions: 600
  parallelism: 6
  template:
    metadata:
      labels:
        kai.scheduler/queue: vision
      annotations:
        allot.sh/simulated-run-time: 2m
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/train
          resources:
            limits: {nvidia.com/gpu: 4}
---
# This one waits: it asks for 8 GPUs, and its queue's limit is 4.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: default
  labels:
    kai.scheduler/queue: interns
spec:
  template:
    metadata:
      labels:
        kai.scheduler/queue: interns
      annotations:
        allot.sh/simulated-run-time: 10m
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/train
          resources:
            limits: {nvidia.com/gpu: 8}
