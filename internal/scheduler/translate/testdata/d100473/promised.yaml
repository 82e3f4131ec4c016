apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  annotations:
    allot.sh/history: '{"version":1,"ranSeconds":8099.25,"counted":"2026-03-01T09:14:59.25Z","plan":{"nodes":["gpu-1","gpu-2"],"due":"2026-03-01T14:00:00Z","start":"2026-03-01T14:00:30Z"}}'
    allot.sh/latest-start: "2026-03-01T14:00:30Z"
    allot.sh/max-runtime: 24h
    allot.sh/min-runtime: 2h
    kai.scheduler/last-eviction-timestamp: "2026-03-01T09:15:00Z"
    kai.scheduler/last-start-timestamp: "2026-03-01T07:00:01Z"
  creationTimestamp: "2026-03-01T06:00:00Z"
  labels:
    user: ada
  name: promised
  namespace: lab
spec:
  minMember: 2
  queue: vision
