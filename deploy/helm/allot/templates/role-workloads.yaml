# Allot reads the owners of its pods to group them, and patches those that it evicts by suspending them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-workloads
rules:
- {apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list, watch, patch]}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch, patch]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch, patch]}
- {apiGroups: [kubeflow.org], resources: [jaxjobs, mpijobs, notebooks, pytorchjobs, tfjobs, xgboostjobs], verbs: [get, list, watch, patch]}
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [get, list, watch, patch]}
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [get, list, watch, patch]}
- {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, watch, patch]}

- {apiGroups: [""], resources: [replicationcontrollers], verbs: [get, list, watch]}
- {apiGroups: [amlarc.azureml.com], resources: [amljobs], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [argoproj.io], resources: [cronworkflows], verbs: [get, list, watch]}
- {apiGroups: [disaggregatedset.x-k8s.io], resources: [disaggregatedsets], verbs: [get, list, watch]}
- {apiGroups: [egx.nvidia.io], resources: [spotrequests], verbs: [get, list, watch]}
- {apiGroups: [grove.io], resources: [podcliques, podcliquescalinggroups, podcliquesets, podgangsets], verbs: [get, list, watch]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
- {apiGroups: [nvidia.com], resources: [dynamocomponentdeployments, dynamographdeployments], verbs: [get, list, watch]}
- {apiGroups: [ray.io], resources: [raycronjobs], verbs: [get, list, watch]}
- apiGroups: [run.ai]
  resources: [distributedinferenceworkloads, distributedworkloads, inferenceworkloads, interactiveworkloads, runaijobs, trainingworkloads, workloadrunners]
  verbs: [get, list, watch]
- {apiGroups: [scheduler.grove.io], resources: [podgangs], verbs: [get, list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [podgroups], verbs: [get, list, watch]}
- {apiGroups: [serving.knative.dev], resources: [configurations, revisions, services], verbs: [get, list, watch]}
- {apiGroups: [serving.kserve.io], resources: [inferenceservices], verbs: [get, list, watch]}
- {apiGroups: [sparkoperator.k8s.io], resources: [scheduledsparkapplications], verbs: [get, list, watch]}
{{- range .Values.rbac.extraRules }}
- {{ toJson . }}
{{- end }}
