package grouper_test

import (
	"fmt"
	"strings"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
)

func deploymentsKeepTheirGroups(r *rig) {
	r.addYAML(`
- {apiVersion: apps/v1, kind: Deployment, name: shared}
- {apiVersion: apps/v1, kind: Deployment, name: apart, annotations: {kai.scheduler/batch-min-member: "2"}}
- {apiVersion: apps/v1, kind: Deployment, name: plain}
- {name: a-new, owner: Deployment/apart}
- {name: p-new, owner: Deployment/plain}
- {name: s-new, owner: Deployment/shared}`)
	inGroup := func(name string) map[string]string { return map[string]string{api.PodGroupAnnotation: name} }
	r.add(child{Name: "s-old", Owner: "Deployment/shared", Annotations: inGroup(v2alpha2.NameFor(r.made["Deployment/shared"]))})
	bound := map[string]any{"nodeName": "n", "containers": []any{map[string]any{"name": "main", "image": "none"}}}
	r.add(child{Name: "a-old", Owner: "Deployment/apart", Annotations: inGroup("its-own"), Spec: bound})
	r.add(child{Name: "p-old", Owner: "Deployment/plain", Annotations: inGroup("its-own"), Spec: bound})
	r.start()
	r.expect(`
		pg-a-new-<Pod> default-queue inference min=1: a-new
		pg-a-old-<Pod> default-queue inference min=1: a-old
		pg-p-new-<Pod> default-queue inference min=1: p-new
		pg-p-old-<Pod> default-queue inference min=1: p-old
		pg-shared-<Deployment> default-queue inference min=1: s-new s-old`)
	r.expectWarning("a-new", "The Deployment apart cannot honour kai.scheduler/batch-min-member")
}

func unmetMinimums(r *rig) {
	r.start()
	r.addYAML(`
- {apiVersion: apps/v1, kind: StatefulSet, name: ordered, annotations: {kai.scheduler/batch-min-member: "3"}}
- {name: first, owner: StatefulSet/ordered}`)
	r.expect("pg-ordered-<StatefulSet> default-queue train min=1: first")
	r.expectWarning("first", `The StatefulSet ordered cannot honour kai.scheduler/batch-min-member: "3", and its group's minimum is 1`)
}

func podsThatOwnPods(r *rig) {
	const executors = 8
	labels := func(role string) map[string]string {
		return map[string]string{"spark-app-name": "etl", "spark-app-selector": "app", "spark-role": role}
	}
	r.start()
	r.add(child{Name: "driver", Labels: labels("driver")})
	pods := []string{"driver"}
	for i := range executors {
		name := fmt.Sprint("exec-", i)
		r.add(child{Name: name, Owner: "Pod/driver", Labels: labels("executor")})
		pods = append(pods, name)
		r.expect("app default-queue train min=1: " + strings.Join(pods, " ") + "\n" + `  followers in [""] ownLeader=true atLeast=1 near= need 0 GPUs, 1000m, 1408Mi`)
	}
	if got := r.writes.Load(); got != 1+1+executors {
		r.Errorf("%d writes for one group and %d pods", got, 1+executors)
	}
}
