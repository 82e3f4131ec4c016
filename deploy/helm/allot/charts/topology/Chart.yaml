apiVersion: v2
name: topology
description: Allot's topology discovery, which keeps node labels in step with the fabric
type: application
version: 0.1.0
