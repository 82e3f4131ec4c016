{{/* What the pods of all pools share. The gateway adds each pool's queue, resources and placement. */}}
{{- define "allot.sandbox.worker" -}}
apiVersion: v1
kind: PodTemplate
metadata: {name: allot-sandbox-worker, namespace: {{ quote .Release.Namespace }}}
template:
  metadata:
    labels: {{- include "allot.selector" "sandbox-worker" | nindent 6 }}
  spec:
    schedulerName: allot
    serviceAccountName: allot-sandbox-worker
    automountServiceAccountToken: false
    enableServiceLinks: false
    # A worker tries for 100 seconds to suspend its sandboxes.
    terminationGracePeriodSeconds: 120
    {{- include "allot.pullSecrets" . | nindent 4 }}
    containers:
    - name: worker
      image: {{ required "set sandbox.workerImage to the image that `make image TARGET=sandbox` builds" .Values.workerImage | quote }}
      imagePullPolicy: {{ .Values.global.image.pullPolicy }}
      args:
      - sandbox
      - worker
      - --listen=[$(POD_IP)]:8472
      - --gateway=allot-sandbox.{{ .Release.Namespace }}.svc:8471
      - --certificates=/etc/allot/certificates
      - {{ print "--store=" .Values.store | quote }}
      {{- /* An upgrade with --reuse-values may have no list. An empty one closes everything. */}}
      {{- if kindIs "slice" .Values.egress }}
      - {{ join "," .Values.egress | print "--egress=" | quote }}
      {{- end }}
      env:
      - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      {{- with .Values.storeSecret }}
      envFrom: [{secretRef: {name: {{ quote . }}}}]
      {{- end }}
      readinessProbe: {tcpSocket: {port: 8472}}
      # To make namespaces and cgroups.
      securityContext: {privileged: true}
      volumeMounts:
      - {name: certificates, mountPath: /etc/allot/certificates, readOnly: true}
      - {name: snapshots, mountPath: /var/lib/allot/sandbox}
    volumes:
    - {name: certificates, secret: {secretName: allot-sandbox-worker}}
    - {name: snapshots, emptyDir: {}}
{{- end -}}
