apiVersion: v2
name: sandbox
description: Allot's agent sandboxes, a gateway and the workers of each SandboxPool
type: application
version: 0.1.0
