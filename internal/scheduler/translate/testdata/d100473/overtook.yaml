apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  annotations:
    allot.sh/history: '{"version":1,"overtook":"2026-03-01T08:30:00.4Z"}'
    allot.sh/max-runtime: 24h
    allot.sh/min-runtime: 2h
    kai.scheduler/last-start-timestamp: "2026-03-01T08:30:01Z"
  creationTimestamp: "2026-03-01T06:00:00Z"
  labels:
    user: ada
  name: overtook
  namespace: lab
spec:
  minMember: 2
  queue: vision
