# An object's submitter is in the annotation submitter.allot.sh/<its kind>. Controllers copy annotations
# from an object to those that it owns. With the kind in the key, such a copy is neither refused nor believed.
#
# Any kind can get a workload map, so all are checked, apart from a few that are busy and own no pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: allot-submitters}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["*"], scope: Namespaced}
    excludeResourceRules:
    - apiGroups: ["", coordination.k8s.io, discovery.k8s.io, events.k8s.io]
      apiVersions: ["*"]
      operations: ["*"]
      resources: [configmaps, endpoints, endpointslices, events, leases, secrets, services]
  matchConditions:
  - name: changes-its-submitter
    expression: >-
      object.?metadata.?annotations[?$SUBMITTER_KEY] !=
      (oldObject == null ? optional.none() : oldObject.?metadata.?annotations[?$SUBMITTER_KEY])
  variables:
  - name: key
    expression: $SUBMITTER_KEY
  # The grouper passes a workload's submitter on to its PodGroup.
  - name: isScheduler
    expression: $IS_SCHEDULER
  - name: isPassedOn
    expression: request.resource.group == 'scheduling.run.ai' && variables.isScheduler
  - name: submitsForOthers
    expression: $SUBMITS_FOR_OTHERS
  validations:
  - messageExpression: "'the annotation ' + variables.key + ' cannot be added, changed or removed once the object exists'"
    message: an object's submitter cannot change
    reason: Forbidden
    expression: oldObject == null || variables.isPassedOn
  - messageExpression: >-
      'the annotation ' + variables.key + ' must be absent or name you, ' + request.userInfo.username + ', unless you may submit for others'
    message: you may not submit for others
    reason: Forbidden
    expression: >-
      oldObject != null || object.metadata.annotations[variables.key] == request.userInfo.username ||
      variables.isPassedOn || variables.submitsForOthers
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: allot-submitters}
spec: {policyName: allot-submitters, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: allot-submitters}
spec:
  # The policy above still checks what this one fails to stamp.
  failurePolicy: Ignore
  # Another policy may give a pod Allot's name.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
    - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["*"], scope: Namespaced}
    excludeResourceRules:
    - apiGroups: ["", coordination.k8s.io, discovery.k8s.io, events.k8s.io]
      apiVersions: ["*"]
      operations: ["*"]
      resources: [configmaps, endpoints, endpointslices, events, leases, secrets, services]
  matchConditions:
  - name: has-no-owner
    expression: has(object.metadata) && !has(object.metadata.ownerReferences)
  # An update keeps the submitter, so that `kubectl replace` works with the manifest as it was written.
  - name: is-new-work-or-drops-its-submitter
    expression: >-
      oldObject != null ?
        oldObject.metadata.?annotations[?$SUBMITTER_KEY].hasValue() && !object.metadata.?annotations[?$SUBMITTER_KEY].hasValue() :
      request.kind.group == '' ?
        request.kind.kind == 'Pod' && object.spec.schedulerName in $NAMES :
        (request.kind.kind + '.' + request.kind.group) in $WORKLOAD_KINDS || object.metadata.?labels[?'kai.scheduler/queue'].hasValue()
  variables:
  - name: key
    expression: $SUBMITTER_KEY
  - name: submitsForOthers
    expression: $SUBMITS_FOR_OTHERS
  - name: named
    expression: >-
      object.metadata.?annotations[?variables.key].or(object.metadata.?labels[?'user']).or(object.?spec.?template.?metadata.?labels[?'user'])
  - name: submitter
    expression: >-
      oldObject != null ? string(oldObject.metadata.annotations[variables.key]) :
      variables.named.hasValue() && variables.submitsForOthers ? string(variables.named.value()) : request.userInfo.username
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        has(object.metadata.annotations) ?
          [JSONPatch{op: 'add', path: '/metadata/annotations/' + jsonpatch.escapeKey(variables.key), value: variables.submitter}] :
          [JSONPatch{op: 'add', path: '/metadata/annotations', value: {variables.key: variables.submitter}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: allot-submitters}
spec: {policyName: allot-submitters}
