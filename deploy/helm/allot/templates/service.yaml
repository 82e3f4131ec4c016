apiVersion: v1
kind: Service
metadata:
  name: allot
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "allot.selector" "scheduler" | nindent 4 }}
spec:
  selector: {{- include "allot.selector" "scheduler" | nindent 4 }}
  ports:
  - {name: http, port: 8080, targetPort: http}
---
{{ include "allot.serviceMonitor" (list $ "scheduler") }}
