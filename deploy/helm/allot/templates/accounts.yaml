apiVersion: v1
kind: ServiceAccount
metadata:
  name: allot
  namespace: {{ .Release.Namespace | quote }}
---
# Allot would create this itself, but without the pull secrets.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: allot-gpu-reservation
  namespace: {{ .Release.Namespace | quote }}
{{ include "allot.pullSecrets" . }}
{{- range list "allot" "allot-install" "allot-workloads" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ . }}}
subjects:
- {kind: ServiceAccount, name: allot, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: allot
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: allot}
subjects:
- {kind: ServiceAccount, name: allot, namespace: {{ .Release.Namespace | quote }}}
