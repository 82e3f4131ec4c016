apiVersion: v2
name: agent
description: Allot's node agent, which delivers, enforces and measures GPU fractions
type: application
version: 0.1.0
