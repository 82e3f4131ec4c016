package server

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func TestHealthFailsWhileTheLoopHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &health{threshold: time.Minute}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		hangs := time.Now().Add(time.Hour)
		go h.loop.watch(ctx, h.interval(), func() {
			if time.Now().Before(hangs) {
				h.loop.beat()
			}
		})
		if time.Sleep(time.Hour); h.fault() != "" {
			t.Errorf("an idle loop is unhealthy: %s", h.fault())
		}
		if time.Sleep(time.Minute); !strings.Contains(h.fault(), "scheduling loop") {
			t.Errorf("a minute after the loop hung, the fault is %q", h.fault())
		}
	})
}

type willingLock struct{ resourcelock.Interface }

func (willingLock) Identity() string { return "me" }

func (willingLock) Update(context.Context, resourcelock.LeaderElectionRecord) error { return nil }

type willingServer struct{}

func (willingServer) RoundTrip(*http.Request) (*http.Response, error) {
	return httptest.NewRecorder().Result(), nil
}

// A frozen process runs no election, so nothing but the clock can tell it that its time is up.
func TestOnlyAFreshLeaseLetsWritesThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease := &fence{Interface: willingLock{}, holds: 10 * time.Second}
		expect := func(when, method string, want bool) {
			response, err := fenced{lease, willingServer{}}.RoundTrip(httptest.NewRequestWithContext(t.Context(), method, "/", http.NoBody))
			if err == nil {
				response.Body.Close()
			}
			if (err == nil) != want {
				t.Errorf("%s, a %s gave the error %v", when, method, err)
			}
		}
		hold := func(holder string) {
			if err := lease.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: holder}); err != nil {
				t.Fatal(err)
			}
		}
		expect("on a standby", http.MethodPost, false)
		expect("on a standby", http.MethodGet, true)
		hold("me")
		time.Sleep(9 * time.Second)
		expect("within the lease", http.MethodPost, true)
		time.Sleep(2 * time.Second)
		expect("after a freeze", http.MethodPatch, false)
		hold("me")
		hold("")
		expect("after handing on", http.MethodDelete, false)
	})
}
