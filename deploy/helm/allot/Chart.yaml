apiVersion: v2
name: allot
description: Allot decides who gets which GPU, and when, on Kubernetes
type: application
version: 0.1.0
kubeVersion: ">=1.34.0-0"
dependencies:
- {name: agent, version: 0.1.0, condition: agent.enabled}
- {name: topology, version: 0.1.0, condition: topology.enabled}
- {name: sandbox, version: 0.1.0, condition: sandbox.enabled}
