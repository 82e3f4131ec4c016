package server_test

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api/scheduling/v2alpha2"
)

func anUnknownClassDrawsAWarning(r *rig) {
	r.node("a")
	r.Queue("q", 8, -1, "")
	r.start()
	r.submit(job{name: "written", queue: "q", gpus: 1, spec: "priorityClassName: trian"})
	r.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: lone, namespace: $, labels: {kai.scheduler/queue: $-q, kai.scheduler/node-pool: $, priorityClassName: biuld}},
		spec: {schedulerName: $, containers: [{name: main, image: none}]}}`)
	r.expect("lone@a written-0@a")
	r.expectEvent("written-0", `Warning [UnknownPriorityClass] There is no priority class "trian"`)
	r.expectEvent("lone", `Warning [UnknownPriorityClass] There is no priority class "biuld"`)
}

func aRunOutlivesItsPodGroup(r *rig) {
	r.options.Namespace = r.ID
	r.node("a")
	r.Queue("borrower", 0, -1, "")
	r.Queue("lender", 8, -1, "")
	r.start()
	r.submit(job{name: "orphan", queue: "borrower", gpus: 8})
	r.expect("orphan-0@a")
	r.Must(r.Dynamic.Resource(v2alpha2.Resource).Namespace(r.ID).Delete(r.Context(), "orphan", metav1.DeleteOptions{}))
	r.restart()
	r.expectOutput("why -n $ pod/orphan-0", "orphan-0", "status 0")
	r.expectOutput("get workloads -n $ -o json", "$-borrower", "namespace:$", "status 0")

	r.submit(job{name: "owed", queue: "lender", gpus: 8})
	r.expect("orphan-0! owed-0>a")
	r.RemovePods("orphan-0")
	r.expect("owed-0@a")
	if group := r.group("orphan"); group.Name != "" {
		r.Errorf("the PodGroup has come back: %+v", group)
	}
}
