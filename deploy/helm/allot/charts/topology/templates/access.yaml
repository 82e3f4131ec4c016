{{- $name := include "topology.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: allot-topology
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-topology
rules:
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- if eq .Values.output "labels" }}
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
# RBAC cannot limit a creation by name.
- {apiGroups: [kai.scheduler, kueue.x-k8s.io], resources: [topologies], verbs: [create]}
{{- $names := list $name (print $name "-accelerator") | toJson }}
# Allot's levels cannot be edited, so the object is replaced. Kueue's can.
- {apiGroups: [kai.scheduler], resources: [topologies], resourceNames: {{ $names }}, verbs: [get, delete]}
- {apiGroups: [kueue.x-k8s.io], resources: [topologies], resourceNames: {{ $names }}, verbs: [get, update]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: allot-topology
{{ include "topology.binding" (list . "ClusterRole") }}
{{- with include "topology.namespace" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: allot-topology
  namespace: {{ quote . }}
rules:
{{- if eq $.Values.output "nfd" }}
- {apiGroups: [nfd.k8s-sigs.io], resources: [nodefeatures, nodefeaturegroups], verbs: [list, create, update, delete]}
{{- else }}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ quote $name }}], verbs: [get, patch]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: allot-topology
  namespace: {{ quote . }}
{{ include "topology.binding" (list $ "Role") }}
{{- end }}
