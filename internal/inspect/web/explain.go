package web

import (
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"

	"allot.sh/allot/internal/inspect/view"
	"allot.sh/allot/internal/inspect/why"
	"allot.sh/allot/internal/model"
)

const (
	maxPods = 200
	// patience is how long a request waits for its turn.
	patience = 20 * time.Second
	// restTimes is how many times the cost of an explanation an open page waits before it asks again.
	restTimes = 10
)

// explainer makes one explanation at a time: each runs copies of the engine, and scheduling needs the other cores.
type explainer struct {
	kube kubernetes.Interface
	turn chan struct{}
	cost atomic.Int64 // of the last one
}

type workloadData struct {
	Workload    view.Workload    `json:"workload"`
	Explanation *why.Explanation `json:"explanation"`
	Pods        []podRow         `json:"pods"`
	MorePods    int              `json:"morePods"`
}

type podRow struct {
	Name    string    `json:"name"`
	State   string    `json:"state"`
	Node    string    `json:"node,omitempty"`
	Created time.Time `json:"created"`
}

// paced holds back a page that already has an explanation.
func (e *explainer) paced(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("after") || sleep(r.Context(), min(restTimes*time.Duration(e.cost.Load()), patience)) == nil {
			next.ServeHTTP(w, r)
		}
	})
}

func (e *explainer) workload(r *request) (*workloadData, error) {
	namespace, group := r.PathValue("namespace"), r.PathValue("group")
	w := r.view.Workload(namespace, group)
	// One that is hidden and one that is absent get the same answer.
	if w == nil || !r.viewer.sees(namespace) {
		return nil, refuse(http.StatusNotFound, "There is no workload %s in %s", group, namespace)
	}
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-r.Context().Done():
		return nil, r.Context().Err()
	case <-time.After(patience):
		return nil, refuse(http.StatusTooManyRequests, "Too many explanations are being asked for at once.")
	}
	began := time.Now()
	explanation := why.Group(r.Context(), r.view, namespace, group, why.Options{Kube: e.kube, Visible: r.viewer.sees})
	e.cost.Store(int64(time.Since(began)))

	pods := podRows(w)
	shown := min(len(pods), maxPods)
	return &workloadData{asRow(w), explanation, pods[:shown], len(pods) - shown}, nil
}

// podRows lists the pods that have succeeded last: a long job has many.
func podRows(w *view.Workload) []podRow {
	rows, done := []podRow{}, []podRow{}
	for _, pod := range w.Members {
		row := podRow{pod.Name, stateOf(pod), pod.Node, pod.Created}
		if pod.Phase == model.Succeeded {
			done = append(done, row)
		} else {
			rows = append(rows, row)
		}
	}
	return append(rows, done...)
}

func stateOf(pod *model.Pod) string {
	switch {
	case !pod.Deadline.IsZero():
		return "Terminating"
	case pod.Phase == model.Pending && pod.Node != "":
		return "Starting"
	}
	return [...]string{
		model.Pending: "Pending", model.Gated: "Gated", model.Running: "Running", model.Unready: "NotReady", model.Succeeded: "Succeeded",
	}[pod.Phase]
}
