{{- $volumes := .Values.volumes }}{{ $mounts := .Values.volumeMounts }}
{{- with .Values.secret }}
{{- $volumes = append $volumes (dict "name" "secret" "secret" (dict "secretName" .)) }}
{{- $mounts = append $mounts (dict "name" "secret" "mountPath" "/etc/allot/secret" "readOnly" true) }}
{{- end }}
{{- with .Values.files }}
{{- $volumes = append $volumes (dict "name" "files" "configMap" (dict "name" "allot-topology")) }}
{{- $mounts = append $mounts (dict "name" "files" "mountPath" "/etc/allot/topology" "readOnly" true) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: allot-topology
  namespace: {{ $.Release.Namespace | quote }}
data: {{ toJson . }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: allot-topology
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "allot.selector" "topology" | nindent 4 }}
spec:
  replicas: 1
  # An old pod and a new one with other settings would undo each other's work.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "allot.selector" "topology" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "allot.selector" "topology" | nindent 8 }}
      annotations:
        checksum/files: {{ toJson .Values.files | sha256sum | quote }}
    spec:
      serviceAccountName: allot-topology
      {{- include "allot.pullSecrets" . | nindent 6 }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      volumes: {{ toJson $volumes }}
      containers:
      - name: topology
        {{- if .Values.image }}
        image: {{ quote .Values.image }}
        {{- else }}
        {{- include "allot.containerImage" . | nindent 8 }}
        {{- end }}
        args:
        - topology
        - discover
        - --apply
        - --watch
        - --provider={{ required "set topology.provider to where the topology comes from" .Values.provider }}
        - --output={{ .Values.output }}
        {{- with include "topology.name" . }}
        - --name={{ . }}
        {{- end }}
        {{- with include "topology.namespace" . }}
        - --namespace={{ . }}
        {{- end }}
        {{- range .Values.args }}
        - {{ quote . }}
        {{- end }}
        env: {{ toJson .Values.env }}
        envFrom: {{ toJson .Values.envFrom }}
        volumeMounts: {{ toJson $mounts }}
        resources: {{ toJson .Values.resources }}
        terminationMessagePolicy: FallbackToLogsOnError
        {{- if .Values.securityContext }}
        securityContext: {{ toJson .Values.securityContext }}
        {{- else }}
        {{- include "allot.restricted" . | nindent 8 }}
        {{- end }}
