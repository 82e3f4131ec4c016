apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  annotations:
    allot.sh/max-runtime: 24h
    allot.sh/min-runtime: 2h
    allot.sh/moves: '{"version":1,"moves":[{"owner":"job-uid","node":"gpu-1","requests":{"cpu":"8500m","memory":"64Gi","nvidia.com/gpu":"2","rdma/hca":"1"},"until":"2026-03-01T12:02:30Z"},{"owner":"launcher-uid","node":"cpu-1","requests":{"cpu":"250m","memory":"512Mi"},"until":"2026-03-01T12:02:10Z"}]}'
    kai.scheduler/last-eviction-timestamp: "2026-03-01T12:00:00Z"
    kai.scheduler/last-start-timestamp: "2026-03-01T07:00:01Z"
  creationTimestamp: "2026-03-01T06:00:00Z"
  labels:
    user: ada
  name: moving
  namespace: lab
spec:
  minMember: 2
  queue: vision
