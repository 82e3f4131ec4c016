{{/* What the pods of the agent and of MPS have in common. */}}
{{- define "allot.agent.pod" -}}
{{ include "allot.pullSecrets" . }}
{{- with .Values.runtimeClassName }}
runtimeClassName: {{ quote . }}
{{- end }}
priorityClassName: {{ quote .Values.priorityClassName }}
nodeSelector: {{ .Values.nodeSelector | default (dict "nvidia.com/gpu.present" "true") | toJson }}
tolerations: {{ toJson .Values.tolerations }}
# Both keep the kernel module loaded, so they make way for the GPU Operator's upgrades.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
      - matchExpressions:
        - {key: nvidia.com/gpu-driver-upgrade-state, operator: DoesNotExist}
      - matchExpressions:
        - {key: nvidia.com/gpu-driver-upgrade-state, operator: In, values: [upgrade-done]}
# NVML and MPS know processes by their ids on the node.
hostPID: true
volumes:
- {name: cgroup, hostPath: {path: {{ quote .Values.cgroupDir }}, type: Directory}}
- {name: mps, hostPath: {path: /run/nvidia-mps, type: DirectoryOrCreate}}
{{- end -}}

{{- define "allot.agent.container" -}}
{{ include "allot.containerImage" . }}
securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0}
terminationMessagePolicy: FallbackToLogsOnError
env:
- {name: NVIDIA_VISIBLE_DEVICES, value: all}
- {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
- {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
volumeMounts:
- {name: cgroup, mountPath: /sys/fs/cgroup}
- {name: mps, mountPath: /run/nvidia-mps}
{{- end -}}
