{{- $meta := printf "{name: allot-sandbox, namespace: %q}" .Release.Namespace }}
{{- $worker := include "allot.sandbox.worker" . }}
{{- if and (gt (int .Values.replicas) 1) (not .Values.recordsSecret) }}
{{- fail "several sandbox gateways need PostgreSQL: set sandbox.recordsSecret" }}
{{- end }}
{{- if and .Values.plainHTTP .Values.tlsSecret }}
{{- fail "sandbox.plainHTTP turns TLS off, so it cannot go with sandbox.tlsSecret" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ $meta }}
{{ include "allot.pullSecrets" . }}
---
# It has no token. On OpenShift it is what may be privileged.
apiVersion: v1
kind: ServiceAccount
metadata: {name: allot-sandbox-worker, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ $meta }}
rules:
- {apiGroups: [sandbox.allot.sh], resources: [sandboxpools], verbs: [get, list, watch]}
- {apiGroups: [sandbox.allot.sh], resources: [sandboxpools/status], verbs: [patch]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ $meta }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: allot-sandbox}
subjects: [{kind: ServiceAccount, name: allot-sandbox, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {{ $meta }}
data:
  worker.yaml: {{ quote $worker }}
  quotas.yaml: {{ .Values.quotas | default dict | toJson | quote }}
---
apiVersion: v1
kind: Service
metadata: {{ $meta }}
spec:
  selector: {{- include "allot.selector" "sandbox" | nindent 4 }}
  ports: [{name: api, port: 8470}, {name: workers, port: 8471}]
{{- if not .Values.recordsSecret }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: allot-sandbox
  namespace: {{ quote .Release.Namespace }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  {{- with .Values.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ $meta }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if not .Values.recordsSecret }}
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {{- include "allot.selector" "sandbox" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "allot.selector" "sandbox" | nindent 8 }}
      annotations: {checksum/worker: {{ sha256sum $worker | quote }}}
    spec:
      serviceAccountName: allot-sandbox
      enableServiceLinks: false
      {{- include "allot.volumeWriter" . | nindent 6 }}
      containers:
      - name: gateway
        {{- include "allot.containerImage" . | nindent 8 }}
        args:
        - sandbox
        - serve
        - --worker=false
        - --listen=:8470
        - --listen-workers=:8471
        - --certificates=/etc/allot/certificates
        - --tenants=/etc/allot/tenants
        - --quotas=/etc/allot/pools/quotas.yaml
        - --worker-pod=/etc/allot/pools/worker.yaml
        - {{ required "set sandbox.store to an s3:// URL" .Values.store | print "--store=" | quote }}
        {{- if not .Values.plainHTTP }}
        - --tls-cert=/etc/allot/api/tls.crt
        - --tls-key=/etc/allot/api/tls.key
        {{- end }}
        {{- include "allot.flags" .Values.settings | nindent 8 }}
        {{- with .Values.recordsSecret }}
        env: [{name: ALLOT_SANDBOX_RECORDS, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}}]
        {{- end }}
        {{- with .Values.storeSecret }}
        envFrom: [{secretRef: {name: {{ quote . }}}}]
        {{- end }}
        readinessProbe: {tcpSocket: {port: 8470}, periodSeconds: 2}
        resources: {{ toJson .Values.resources }}
        {{- include "allot.restricted" . | nindent 8 }}
        volumeMounts:
        - {name: certificates, mountPath: /etc/allot/certificates, readOnly: true}
        - {name: tenants, mountPath: /etc/allot/tenants, readOnly: true}
        - {name: pools, mountPath: /etc/allot/pools, readOnly: true}
        {{- if not .Values.plainHTTP }}
        - {name: api, mountPath: /etc/allot/api, readOnly: true}
        {{- end }}
        {{- if not .Values.recordsSecret }}
        - {name: records, mountPath: /var/lib/allot/sandbox}
        {{- end }}
      volumes:
      - {name: certificates, secret: {secretName: allot-sandbox-gateway}}
      - {name: tenants, secret: {secretName: {{ .Values.tenantsSecret | default "allot-sandbox-tenants" | quote }}}}
      - {name: pools, configMap: {name: allot-sandbox}}
      {{- if not .Values.plainHTTP }}
      - {name: api, secret: {secretName: {{ .Values.tlsSecret | default "allot-sandbox-api" | quote }}}}
      {{- end }}
      {{- if not .Values.recordsSecret }}
      - {name: records, persistentVolumeClaim: {claimName: allot-sandbox}}
      {{- end }}
