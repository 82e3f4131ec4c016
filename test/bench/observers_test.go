//go:build linux

package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"allot.sh/allot/internal/server"
)

// Gangs of 8 pods fill every node, and a quarter as many wait: 20,000 pods.
const largeNodes = 2000

// views has what each view of the dashboard must say of that cluster.
var views = []struct{ name, route, text string }{
	{"overview", "overview", `"allocated":16000,"pending":4000`},
	{"workloads", "workloads?state=Pending", `"matches":500`},
	{"explanation", "workloads/default/waiting-499", `"remedies":[{`},
	{"queues", "queues", `"name":"b"`},
	{"budgets", "budgets", `"data":`},
	{"nodes", "nodes", `"matches":2000`},
	{"node", "nodes/simulated-rack1-node1", `"pod":"old-0-7"`},
}

// BenchmarkObservers times allot why and each view of the dashboard on a large cluster, and what they do to a new pod's wait.
func BenchmarkObservers(b *testing.B) {
	withNodes(b, allot, largeNodes, func(r *rig) {
		r.dashboard = freeAddress(r)
		r.settleWith(
			job{name: "old", queue: "a", copies: largeNodes, pods: 8, gpus: 1, running: true},
			job{name: "waiting", queue: "a", copies: largeNodes / 4, pods: 8, gpus: 1})
		b.ReportMetric(medianOf(5, func() time.Duration { return timed(func() { r.Must(r.why(r.Context())) }) }).Seconds(), "why-s")
		for _, view := range views {
			b.ReportMetric(medianOf(3, func() time.Duration { return r.freshView(view.route, view.text) }).Seconds(), view.name+"-s")
		}

		// The cases take turns, so that a change in the machine's speed touches them all alike.
		var alone, tabs, why []time.Duration
		for range 3 {
			alone = append(alone, r.waitsBeside()...)
			tabs = append(tabs, r.waitsBeside(r.openTabs()...)...)
			why = append(why, r.waitsBeside(r.askWhyOften)...)
		}
		for name, waits := range map[string][]time.Duration{"alone": alone, "tabs": tabs, "why": why} {
			b.ReportMetric(1000*percentile(waits, 50).Seconds(), name+"-p50-ms")
			b.ReportMetric(1000*percentile(waits, 95).Seconds(), name+"-p95-ms")
		}
		_, mib, _ := r.use()
		b.ReportMetric(mib, "MiB")
	})
}

// why runs the command as a user would.
func (r *rig) why(ctx context.Context) error {
	out, err := exec.CommandContext(ctx, os.Args[0], "why", "podgroup/waiting-499", "--kubeconfig", r.Kubeconfig).CombinedOutput()
	if ctx.Err() == nil && (err != nil || !bytes.Contains(out, []byte("Remedies"))) {
		return fmt.Errorf("allot why (%w) says: %s", err, out)
	}
	return nil
}

func (r *rig) askWhyOften(ctx context.Context) {
	for ctx.Err() == nil {
		if err := r.why(ctx); err != nil {
			r.Error(err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(5 * time.Second):
		}
	}
}

// freshView times the worst case, in which the cluster has changed and the last look is too old to serve.
func (r *rig) freshView(route, text string) time.Duration {
	r.wait(0)
	time.Sleep(5 * time.Second)
	return timed(func() {
		if body, err := r.view(r.Context(), route); err != nil || !bytes.Contains(body, []byte(text)) {
			r.Fatalf("%s (%v) lacks %s: %.600s", route, err, text, body)
		}
	})
}

func (r *rig) view(ctx context.Context, route string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.dashboard+"/api/"+route, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+r.ownerToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// openTabs returns a tab for each view. They ask for news as fast as the page would of a cluster that always changes.
func (r *rig) openTabs() (tabs []func(context.Context)) {
	for _, view := range views {
		tabs = append(tabs, func(ctx context.Context) {
			route, _, _ := strings.Cut(view.route, "?")
			for ctx.Err() == nil {
				if _, err := r.view(ctx, route+"?after=old"); err != nil && ctx.Err() == nil {
					r.Error(err)
					return
				}
			}
		})
	}
	return tabs
}

// waitsBeside returns how long new pods wait for a node while the observers are at work.
func (r *rig) waitsBeside(observers ...func(context.Context)) (waits []time.Duration) {
	ctx, stop := context.WithCancel(r.Context())
	var observing sync.WaitGroup
	defer observing.Wait()
	defer stop()
	for _, observe := range observers {
		observing.Go(func() { observe(ctx) })
	}
	for range 60 {
		waits = append(waits, r.wait(0))
		time.Sleep(200 * time.Millisecond)
	}
	return waits
}

func freeAddress(r *rig) string {
	listener, err := server.Listen(r.Context(), ":0")
	r.Must(err)
	defer listener.Close()
	return listener.Addr().String()
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

func medianOf(n int, measure func() time.Duration) time.Duration {
	times := make([]time.Duration, n)
	for i := range times {
		times[i] = measure()
	}
	return percentile(times, 50)
}
