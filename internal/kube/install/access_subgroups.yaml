# These rules take time that grows with the square of the subgroups, so larger trees are left to
# the scheduler, as are cycles. So are the grouper's PodGroups, whose faults must become a reason.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: allot-subgroups}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [scheduling.run.ai], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [podgroups]}
  matchConditions:
  - name: has-new-subgroups
    expression: $HAS_NEW_SUBGROUPS
  variables:
  - name: names
    expression: object.spec.subGroups.map(s, s.name)
  - name: parents
    expression: object.spec.subGroups.map(s, s.?parent.orValue(''))
  - name: strays
    expression: object.spec.subGroups.filter(s, has(s.parent) && !(s.parent in variables.names))
  - name: badLeaves
    expression: object.spec.subGroups.filter(s, !has(s.minMember) && !(s.name in variables.parents))
  - name: badParents
    expression: object.spec.subGroups.filter(s, has(s.minMember) && s.name in variables.parents)
  validations:
  - expression: variables.strays.size() == 0
    messageExpression: "'subgroup ' + string(variables.strays[0].name) + ' has the parent ' + string(variables.strays[0].parent) + ', which does not exist'"
    message: a subgroup's parent does not exist
  - expression: variables.badLeaves.size() == 0
    messageExpression: "'subgroup ' + string(variables.badLeaves[0].name) + ' has no children, so it needs minMember and may not have minSubGroup'"
    message: a subgroup with no children needs minMember
  # As in KAI, a group that is stored with this fault can still be edited.
  - expression: oldObject != null || variables.badParents.size() == 0
    messageExpression: "'subgroup ' + string(variables.badParents[0].name) + ' has children, so it may have minSubGroup but not minMember'"
    message: a subgroup with children may not have minMember
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: allot-subgroups}
spec: {policyName: allot-subgroups, validationActions: [Deny]}
---
# This only warns, since a controller may add the missing subgroups later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: allot-subgroup-counts}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [scheduling.run.ai], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [podgroups]}
  matchConditions:
  - name: has-new-subgroups
    expression: $HAS_NEW_SUBGROUPS
  variables:
  - name: parents
    expression: object.spec.subGroups.map(s, s.?parent.orValue(''))
  - name: short
    expression: object.spec.subGroups.filter(s, has(s.minSubGroup) && s.minSubGroup > variables.parents.filter(p, p == s.name).size())
  validations:
  - expression: object.spec.?minSubGroup.orValue(0) <= variables.parents.filter(p, p == '').size()
    message: spec.minSubGroup is more than the top-level subgroups, so the group cannot start
  - expression: variables.short.size() == 0
    messageExpression: "'minSubGroup of subgroup ' + string(variables.short[0].name) + ' is more than its children, so the group cannot start'"
    message: a subgroup's minSubGroup is more than its children, so the group cannot start
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: allot-subgroup-counts}
spec: {policyName: allot-subgroup-counts, validationActions: [Warn]}
