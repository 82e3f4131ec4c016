# What keeps a run on the books, and within what its queue allows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: allot-pods}
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [pods, pods/resize, pods/binding, bindings]
  matchConditions:
  # A Binding does not say whose pod it is for, and its metadata is copied to the pod.
  - name: a-tenant-may-be-passing-a-limit
    expression: >-
      (request.kind.kind == 'Binding' ? has(object.metadata.annotations) || has(object.metadata.labels) :
        object.spec.schedulerName in $NAMES && (oldObject == null ?
          has(object.spec.nodeName) || object.metadata.?annotations[?'allot.sh/run'].hasValue() :
          request.?subResource.orValue('') == 'resize' ||
          object.metadata.?annotations != oldObject.metadata.?annotations || object.metadata.?labels != oldObject.metadata.?labels)) &&
      !$IS_SCHEDULER
  variables:
  - name: annotations
    expression: object.metadata.?annotations.orValue({})
  - name: oldAnnotations
    expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
  - name: containers
    expression: object.spec.containers + object.spec.?initContainers.orValue([])
  - name: asksForGPUs
    expression: >-
      has(object.spec.resourceClaims) ||
      variables.annotations.exists(k, k in ['gpu-fraction', 'gpu-memory'] || k.startsWith('nvidia.com/container.')) ||
      variables.containers.exists(c, c.?resources.?limits.orValue({}).exists(name, amount,
        amount != '0' && (name.contains('gpu') || name.startsWith('nvidia.com/mig-') || name.startsWith('deviceclass.'))))
  # The pod's own requests, and then each container's. A resize cannot add or reorder containers.
  - name: requests
    expression: ([object.spec] + variables.containers).map(c, c.?resources.?requests.orValue({}))
  - name: oldRequests
    expression: >-
      ([oldObject.spec] + oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])).map(c, c.?resources.?requests.orValue({}))
  validations:
  - message: only the scheduler may write the annotation allot.sh/run; take it out of a copied manifest
    reason: Forbidden
    expression: variables.annotations[?'allot.sh/run'] == variables.oldAnnotations[?'allot.sh/run']
  - message: only the scheduler may write the runai-gpu-group labels and the nvidia.com/container.<name>.gpus.devices annotations
    reason: Forbidden
    expression: >-
      request.kind.kind != 'Binding' ||
      !object.metadata.?labels.orValue({}).exists(k, k == 'runai-gpu-group' || k.startsWith('runai-gpu-group/')) &&
      !variables.annotations.exists(k, k.startsWith('nvidia.com/container.') && k.endsWith('.gpus.devices'))
  - message: a pod cannot change its group or subgroup once it has a node
    reason: Forbidden
    expression: >-
      oldObject == null || !has(oldObject.spec.nodeName) ||
      ['pod-group-name', 'kai.scheduler/skip-podgrouper'].all(k, variables.annotations[?k] == variables.oldAnnotations[?k]) &&
      object.metadata.?labels[?'kai.scheduler/subgroup-name'] == oldObject.metadata.?labels[?'kai.scheduler/subgroup-name']
  - message: >-
      a pod with GPUs may not set spec.nodeName, which would pass its queue's limits;
      select the node by its label kubernetes.io/hostname instead
    reason: Forbidden
    expression: >-
      request.kind.kind != 'Pod' || oldObject != null || !has(object.spec.nodeName) || !variables.asksForGPUs
  - message: a pod's requests may not grow in place, which would pass its queue's limits; create a larger pod instead
    reason: Forbidden
    expression: >-
      request.?subResource.orValue('') != 'resize' ||
      variables.requests.all(i, requests, requests.all(name, amount,
        !quantity(amount).isGreaterThan(quantity(variables.oldRequests[i][?name].orValue('0')))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: allot-pods}
spec: {policyName: allot-pods, validationActions: [Deny]}
---
# A grace period of zero removes the pod's object at once. The kubelet takes zero for none given,
# and lets the containers run for the whole of spec.terminationGracePeriodSeconds, unseen and uncharged.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: allot-forced-deletions}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
  matchConditions:
  # An Eviction does not show its pod.
  - name: may-leave-containers-running
    expression: >-
      oldObject == null ? object.?deleteOptions.?gracePeriodSeconds.orValue(1) == 0 :
        request.?options.?gracePeriodSeconds.orValue(1) == 0 && oldObject.spec.schedulerName in $NAMES &&
        has(oldObject.spec.nodeName) && !(oldObject.status.?phase.orValue('') in ['Succeeded', 'Failed']) &&
        oldObject.spec.?terminationGracePeriodSeconds.orValue(0) > $MAX_GRACE_SECONDS
  validations:
  - message: a grace period of 0 could leave the pod's containers running and uncharged; give --grace-period=1 instead
    reason: Forbidden
    expression: >-
      'system:nodes' in request.userInfo.?groups.orValue([]) ||
      authorizer.group('').resource('pods').check('delete').allowed() ||
      authorizer.group('').resource('pods').subresource('eviction').check('create').allowed()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: allot-forced-deletions}
spec: {policyName: allot-forced-deletions, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: allot-pod-groups}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [scheduling.run.ai], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [podgroups]}
  matchConditions:
  - name: a-tenant-writes-annotations
    expression: >-
      object.metadata.?annotations != (oldObject == null ? optional.none() : oldObject.metadata.?annotations) && !$IS_SCHEDULER
  variables:
  - name: changed
    expression: >-
      $GROUP_RECORDS.filter(k, object.metadata.?annotations[?k] != (oldObject == null ? optional.none() : oldObject.metadata.?annotations[?k]))
  validations:
  - messageExpression: "'only the scheduler may write the annotation ' + variables.changed[0]"
    message: only the scheduler may write a PodGroup's history
    reason: Forbidden
    expression: variables.changed.size() == 0
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: allot-pod-groups}
spec: {policyName: allot-pod-groups, validationActions: [Deny]}
