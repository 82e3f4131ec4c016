package clustertest

import (
	"errors"
	"testing"

	admission "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// AwaitPolicies returns once every validating admission policy that is stored is in force.
//
// The API server loads those that it has seen once a second, so one being in force says nothing of another.
// It sees them in order, though: when a later policy has come and gone, it has loaded all the earlier ones.
func AwaitPolicies(t testing.TB, config *rest.Config) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, client := t.Context(), kubernetes.NewForConfigOrDie(config)
	policies, bindings := client.AdmissionregistrationV1().ValidatingAdmissionPolicies(), client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings()
	marker := metav1.ObjectMeta{Name: "latest-policy"}
	probe := func() error {
		_, err := client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: marker}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}

	_, err := policies.Create(ctx, refusalOfNamespace(marker), metav1.CreateOptions{})
	must(err)
	_, err = bindings.Create(ctx, &admission.ValidatingAdmissionPolicyBinding{
		ObjectMeta: marker,
		Spec:       admission.ValidatingAdmissionPolicyBindingSpec{PolicyName: marker.Name, ValidationActions: []admission.ValidationAction{admission.Deny}},
	}, metav1.CreateOptions{})
	must(err)
	Eventually(t, func() error {
		if err := probe(); !apierrors.IsInvalid(err) {
			return errors.Join(errors.New("the latest policy is not in force"), err)
		}
		return nil
	})

	must(bindings.Delete(ctx, marker.Name, metav1.DeleteOptions{}))
	Eventually(t, probe)
	must(policies.Delete(ctx, marker.Name, metav1.DeleteOptions{}))
}

// refusalOfNamespace returns a policy that forbids the namespace of its own name.
func refusalOfNamespace(meta metav1.ObjectMeta) *admission.ValidatingAdmissionPolicy {
	creation := admission.RuleWithOperations{
		Operations: []admission.OperationType{admission.Create},
		Rule:       admission.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"namespaces"}},
	}
	return &admission.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admission.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admission.MatchResources{
			ResourceRules: []admission.NamedRuleWithOperations{{ResourceNames: []string{meta.Name}, RuleWithOperations: creation}},
		},
		Validations: []admission.Validation{{Expression: "false"}},
	}}
}
