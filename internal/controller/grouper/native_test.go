package grouper_test

import (
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/test/e2e"
)

// Kubernetes 1.34 drops spec.schedulingGroup, so the pods are not stored, and a CRD of another group serves the PodGroups.
func nativeGangsAreHonoured(r *rig) {
	r.define("native.example.com", "PodGroup", "v1alpha2")
	r.Config = e2e.Intercept(r.Config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		request = request.Clone(request.Context())
		request.URL.Path = strings.Replace(request.URL.Path, "scheduling.k8s.io/v1alpha2", "native.example.com/v1alpha2", 1)
		return next.RoundTrip(request)
	})
	for name, spec := range map[string]string{
		"gang": "schedulingPolicy: {gang: {minCount: 3}}", "basic": "schedulingPolicy: {basic: {}}",
		"racked": "schedulingPolicy: {gang: {minCount: 2}}, schedulingConstraints: {topology: [{key: rack}]}",
	} {
		r.apply("{apiVersion: native.example.com/v1alpha2, kind: PodGroup, metadata: {name: %s}, spec: {%s}}", name, spec)
	}
	r.apply("{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {parallelism: 4, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}")
	job := r.made["Job/j"]
	ofJob := []metav1.OwnerReference{*metav1.NewControllerRef(job, job.GroupVersionKind())}
	r.start()
	for _, c := range []struct {
		group  string
		owners []metav1.OwnerReference
		want   string
	}{
		{"gang", nil, "PodGroup of 4, min=3"},
		{"gang", ofJob, "Job of 4, min=3"},
		{"basic", nil, "PodGroup of 4, min=1"},
		{"basic", ofJob, "Job of 4, min=1"},
		{"absent", nil, "cannot read the PodGroup absent of scheduling.k8s.io"},
		{"absent", ofJob, "cannot read the PodGroup absent of scheduling.k8s.io"},
		{"racked", nil, "spec.schedulingConstraints of the PodGroup racked is not supported"},
	} {
		var pods []*corev1.Pod
		for i := range 4 {
			name := fmt.Sprint("p", i)
			pods = append(pods, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: r.ID, Name: name, UID: types.UID(name), OwnerReferences: c.owners},
				Spec:       corev1.PodSpec{SchedulingGroup: &corev1.PodSchedulingGroup{PodGroupName: &c.group}},
			})
		}
		if got := r.grouper.PlanFor(r.Context(), pods...); len(got) != 1 || !strings.HasPrefix(got[0], c.want) {
			r.Errorf("%s with %d owners: got %q, want %q", c.group, len(c.owners), got, c.want)
		}
	}
}
