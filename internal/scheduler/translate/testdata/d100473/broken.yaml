apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  annotations:
    allot.sh/max-runtime: 24h
    allot.sh/min-runtime: 2h
    kai.scheduler/last-start-timestamp: "2026-03-01T07:00:01Z"
    kai.scheduler/stale-podgroup-timestamp: "2026-03-01T11:59:30Z"
  creationTimestamp: "2026-03-01T06:00:00Z"
  labels:
    user: ada
  name: broken
  namespace: lab
spec:
  minMember: 2
  queue: vision
