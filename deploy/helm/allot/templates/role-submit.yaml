# For portals and pipelines that submit work in other people's names. Nobody is bound to it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-submit-for-others
rules:
- {apiGroups: [scheduling.run.ai], resources: [podgroups], verbs: [submit-for-others]}
