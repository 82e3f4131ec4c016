# Whoever may view a namespace may view its PodGroups. A ClusterRoleBinding gives the rest too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [scheduling.run.ai], resources: [podgroups, queues], verbs: [get, list, watch]}
- {apiGroups: [allot.sh], resources: [budgets], verbs: [get, list, watch]}
- {apiGroups: [kai.resources], resources: [projects, departments, nodepools], verbs: [get, list, watch]}
- {apiGroups: [kai.scheduler], resources: [topologies], verbs: [get, list, watch]}
- {apiGroups: [run.ai], resources: [kartas], verbs: [get, list, watch]}
