{{/* The name and the namespace of what is written, which both the flags and the roles must have. Empty where the output has none. */}}
{{- define "topology.name" -}}
{{- if ne .Values.output "nfd" }}{{ .Values.name | default (eq .Values.output "labels" | ternary "fabric" "slurm-topology") }}{{ end -}}
{{- end -}}

{{- define "topology.namespace" -}}
{{- if ne .Values.output "labels" }}{{ .Values.namespace | default (eq .Values.output "nfd" | ternary "node-feature-discovery" "slurm") }}{{ end -}}
{{- end -}}

{{/* The rest of a binding to the role of a kind. It takes (list $ KIND). */}}
{{- define "topology.binding" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ last . }}, name: allot-topology}
subjects:
- {kind: ServiceAccount, name: allot-topology, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end -}}
