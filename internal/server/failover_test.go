package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"allot.sh/allot/internal/server"
	"allot.sh/allot/test/e2e"
)

// The leader binds a pod and freezes. The standby's watches have seen neither that, nor that another job has gone.
func aNewLeaderCatchesUpAndTheOldOneStops(r *rig) {
	r.node("a")
	r.node("b")
	r.Queue("q", -1, -1, "")
	r.submit(job{name: "deleted", queue: "q", gpus: 8, on: "b"})
	r.options.LeaderElect, r.options.Lease, r.options.Namespace = true, 6*time.Second, r.ID
	leader := r.startReplica()
	r.ExpectText(leader.String, "msg=scheduling")
	standby := r.startReplica()
	r.ExpectText(standby.String, "waiting to lead")
	r.submit(job{name: "late", queue: "q", gpus: 8, min: 2, spec: "priorityClassName: build-preemptible"})

	var ofStandby writes
	standby.meddle.Store(new(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		ofStandby.note(request)
		return next.RoundTrip(request)
	}))
	standby.lag.Store(int64(time.Hour))
	r.submit(job{name: "first", queue: "q", gpus: 8, spec: "priorityClassName: build"})
	r.expect("deleted-0@b first-0@a late-0")
	r.RemovePods("deleted-0")

	var ofLeader writes
	thaw := make(chan struct{})
	leader.meddle.Store(new(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !strings.Contains(request.URL.Path, "/leases/") {
			ofLeader.note(request)
		}
		<-thaw
		return next.RoundTrip(request)
	}))
	leader.lag.Store(int64(time.Hour))
	r.ExpectText(standby.String, "leading; catching up")
	r.Apply("{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: late, namespace: $, labels: {kai.scheduler/node-pool: $}}," +
		"spec: {queue: $-q, minMember: 1, priorityClassName: build-preemptible}}")
	r.submit(job{name: "second", queue: "q", gpus: 8})
	ofLeader.take() // these were under way when it froze
	close(thaw)
	leader.lag.Store(0)
	<-leader.ended
	if paths := ofLeader.take(); leader.err == nil || len(paths) > 0 {
		r.Errorf("the old leader ended with %v, after writing %v", leader.err, paths)
	}
	if paths := slices.DeleteFunc(ofStandby.take(), func(path string) bool { return strings.Contains(path, "/leases/") }); len(paths) > 0 {
		r.Errorf("the new leader wrote %v before it had caught up", paths)
	}

	standby.lag.Store(0)
	r.expect("first-0@a late-0@b second-0")
	if slices.ContainsFunc(ofStandby.take(), func(path string) bool { return strings.HasSuffix(path, "/eviction") }) {
		r.Error("the new leader evicted")
	}
}

func healthFailsWhileTheAPIServerRefuses(r *rig) {
	r.node("a")
	r.Queue("q", -1, -1, "")
	listener, err := server.Listen(r.Context(), ":0")
	r.Must(err)
	r.options.Listener, r.options.OwnerToken, r.options.StallThreshold = listener, ownerToken, 2*time.Second
	allot := r.startReplica()
	r.ExpectText(allot.String, "msg=scheduling")
	r.ExpectText(r.page(listener.Addr(), "/readyz"), "200 ok")
	r.ExpectText(r.page(listener.Addr(), "/api/overview"), "200 {") // a refusal before it has read everything would end it
	r.ExpectText(r.page(listener.Addr(), "/metrics"), "allot_last_pass_age_seconds ", "allot_leader 1")

	allot.meddle.Store(new(func(request *http.Request, _ http.RoundTripper) (*http.Response, error) {
		return e2e.Refusal(http.StatusUnauthorized, "expired"), request.Context().Err()
	}))
	r.submit(job{name: "waits", queue: "q"})
	r.ExpectText(r.page(listener.Addr(), "/healthz"), "503 the API server has not accepted a request")
	allot.meddle.Store(nil)
	r.ExpectText(r.page(listener.Addr(), "/healthz"), "200 ok")
	r.expect("waits-0@a")
}

func aShutdownFinishesTheGangBeingBound(r *rig) {
	r.node("a")
	r.Queue("q", -1, -1, "")
	const size = 40 // more than are bound at once
	r.submit(job{name: "gang", queue: "q", pods: size})
	var stopped atomic.Bool
	allot := r.startReplica(func(p *replica) {
		p.meddle.Store(new(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if strings.HasSuffix(request.URL.Path, "/binding") && !stopped.Swap(true) {
				p.cancel()
			}
			return next.RoundTrip(request)
		}))
	})
	<-allot.ended
	for i := range size {
		if pod := r.Pod(fmt.Sprint("gang-", i)); pod.Spec.NodeName == "" {
			r.Errorf("%s was left unbound", pod.Name)
		}
	}
}
