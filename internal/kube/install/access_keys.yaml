# A key that Allot does not read would be ignored in silence. This policy only warns.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: allot-keys}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, nodes]}
    - {apiGroups: $WORKLOAD_GROUPS, apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["*"]}
  matchConditions:
  - name: has-an-unknown-key
    expression: >-
      $ALL_METADATA.exists(m, m.?labels.orValue({}).exists(k, k.startsWith('allot.sh/')) ||
        m.?annotations.orValue({}).exists(k, k.startsWith('allot.sh/') && !(k in $ANNOTATIONS)))
  variables:
  # Only what is new is told, apart from templates, which change with the generation.
  - name: read
    expression: >-
      oldObject == null || object.metadata.?generation != oldObject.metadata.?generation ? $ALL_METADATA : [object.metadata]
  - name: annotations
    expression: >-
      variables.read.map(m, m.?annotations.orValue({}).filter(k, k.startsWith('allot.sh/') && !(k in $ANNOTATIONS) &&
        (oldObject == null || !oldObject.metadata.?annotations[?k].hasValue()))).filter(keys, keys.size() > 0)
  - name: labels
    expression: >-
      variables.read.map(m, m.?labels.orValue({}).filter(k, k.startsWith('allot.sh/') &&
        (oldObject == null || !oldObject.metadata.?labels[?k].hasValue()))).filter(keys, keys.size() > 0)
  validations:
  - messageExpression: "'Allot ignores the annotation ' + string(variables.annotations[0][0]) + '; is it misspelt?'"
    message: Allot ignores one of these allot.sh/ annotations
    expression: variables.annotations.size() == 0
  - messageExpression: "'Allot ignores the label ' + string(variables.labels[0][0]) + '; should it be an annotation?'"
    message: Allot ignores allot.sh/ labels here
    expression: request.kind.kind == 'Node' || variables.labels.size() == 0
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: allot-keys}
spec: {policyName: allot-keys, validationActions: [Warn]}
