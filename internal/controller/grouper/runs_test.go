package grouper_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/scheduler/translate"
)

func submitters(r *rig) {
	r.define("example.com", "Unmapped", "v1")
	r.addYAML(`
- {apiVersion: batch/v1, kind: Job, name: a, annotations: {submitter.allot.sh/job: ada}}
- {name: a, owner: Job/a, labels: {user: bob}, annotations: {submitter.allot.sh/job: bob}}
- {apiVersion: batch/v1, kind: Job, name: b, labels: {user: bob}, annotations: {submitter.allot.sh/podgroup: bob, submitter.allot.sh/pod: bob}}
- {name: b, owner: Job/b}
- {apiVersion: apps/v1, kind: Deployment, name: c, annotations: {submitter.allot.sh/deployment: cy}}
- {apiVersion: apps/v1, kind: ReplicaSet, name: c, owner: Deployment/c}
- {name: c, owner: ReplicaSet/c}
- {apiVersion: example.com/v1, kind: Unmapped, name: d, annotations: {submitter.allot.sh/unmapped: bob}}
- {name: d, owner: Unmapped/d}
- {name: e, annotations: {submitter.allot.sh/pod: eve}}`)
	r.start()
	r.ExpectExactly(func() (users string) {
		for _, group := range r.groups() {
			users += translate.Group(&group, nil).User + " "
		}
		return users
	}, "ada namespace:$ cy namespace:$ eve ")
}

func boundPodsStay(r *rig) {
	r.addYAML(`
- {apiVersion: batch/v1, kind: Job, name: job}
- {name: moved, owner: Job/job}
- {name: reshaped, owner: Job/job}`)
	own := fmt.Sprint("pg-job-", r.made["Job/job"].GetUID())
	for pod, record := range map[string]translate.Record{"moved": {Group: "earlier"}, "reshaped": {Group: own, Subgroup: "gone"}} {
		annotations := map[string]string{api.PodGroupAnnotation: record.Group, api.RunAnnotation: record.Annotation()}
		r.Must(r.Client.CoreV1().Pods(r.ID).Bind(r.Context(), &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod, Annotations: annotations}, Target: corev1.ObjectReference{Name: "n"},
		}, metav1.CreateOptions{}))
	}
	r.start()
	r.ExpectExactly(func() string { return translate.RecordOf(r.Pod("reshaped")).Subgroup }, "")
	r.expect("pg-job-<Job> default-queue train min=1: reshaped")
}
