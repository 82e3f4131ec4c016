package gateway_test

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

// crash ends a sandbox's machine, and waits until the records know.
func crash(r *sandboxtest.Rig, name string) {
	r.Helper()
	before := r.Get(name).Losses
	_, _ = r.Try(name, "/crash") // the machine may end before it answers
	r.Until("the loss is known", func() bool { return r.Get(name).Losses > before })
}

func TestEachLossIsToldOnce(t *testing.T) {
	r := start(t, sandboxtest.Options{}, 2)
	twin := r.Twin()
	r.Create("counter", "a")
	r.Expect("a", "/count", "1")
	crash(r, "a")

	t.Log("of many calls through two gateways, one fails and is not carried out")
	var lost atomic.Int64
	var callers sync.WaitGroup
	for i := range 20 {
		callers.Go(func() {
			got := call(r, []client.Client{r.Ada, twin.Ada}[i%2], "POST /v1/sandboxes/a/http/count body")
			if strings.HasPrefix(got, `412 {"code":"lost"`) && strings.Contains(got, sandboxtest.Crashed) {
				lost.Add(1)
			} else if !strings.HasPrefix(got, "200") {
				t.Errorf("a call gets %s", got)
			}
		})
	}
	if callers.Wait(); lost.Load() != 1 {
		t.Fatalf("%d calls were told", lost.Load())
	}
	r.Expect("a", "/count", "20")

	t.Log("waking tells nothing, and a call into the guest or a fork does")
	for _, request := range []string{"POST /v1/sandboxes/a/exec {}", `POST /v1/sandboxes {"name":"b","from":"a"}`} {
		crash(r, "a")
		_, err := r.Ada.Resume(t.Context(), "a")
		r.Must(err)
		if first, second := call(r, r.Ada, request), call(r, r.Ada, request); first[:3] != "412" || second[0] != '2' {
			t.Errorf("%s gives %s and then %s", request, first, second)
		}
	}
	r.Expect("b", "/count", "1")
	response, err := r.Ada.Do(t.Context(), http.MethodGet, "/v1/sandboxes/a/http/count", nil, nil)
	r.Must(err)
	defer response.Body.Close()
	if losses := response.Header.Get(sandbox.LossesHeader); losses != "3" {
		t.Errorf("the response tells of %q losses", losses)
	}
}

// The test stands for a gateway that read the record just before the loss.
func TestAWorkerRefusesAGatewayThatKnowsOfTooFewLosses(t *testing.T) {
	r := start(t, sandboxtest.Options{}, 1)
	r.Create("counter", "a")
	crash(r, "a")
	r.Lost("a", sandboxtest.Crashed)
	r.Expect("a", "/count", "1")
	s, err := r.DB.Sandbox(t.Context(), "ada", "a")
	r.Must(err)
	workers, err := r.DB.Workers(t.Context())
	r.Must(err)
	config, err := link.LoadTLS(filepath.Join(r.Dir, "tls", "gateway"), link.WorkerRole)
	r.Must(err)
	worker := link.NewClient(config)
	defer worker.CloseIdleConnections()
	send := func(known string) (io.ReadCloser, error) {
		return worker.Post(t.Context(), workers[0].Address, "/count", http.Header{link.TargetHeader: {s.ID + ":8080"}, sandbox.LossesHeader: {known}}, nil)
	}
	_, err = send("0")
	r.Refused(err, fault.Elsewhere, "has had a loss")
	answer, err := send("1")
	r.Must(err)
	r.Must(link.Decode(answer, nil))
	r.Expect("a", "/count", "3")
}
