package web_test

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"allot.sh/allot/internal/inspect/replica"
	"allot.sh/allot/internal/inspect/survey"
	"allot.sh/allot/internal/inspect/web"
)

// faulty panics when it is first read, or first asked for its version.
type faulty struct{ read, asked bool }

func (f *faulty) State() *replica.State {
	if !f.read {
		f.read = true
		panic("in a look")
	}
	return &replica.State{}
}

func (f *faulty) Version() uint64 {
	if !f.asked {
		f.asked = true
		panic("in a request")
	}
	return 0
}

func TestAPanicFailsOneRequest(t *testing.T) {
	var logged strings.Builder
	log := slog.New(slog.NewTextHandler(&logged, nil))
	looks := &survey.Survey{Log: log}
	looks.Follow(&faulty{})
	dashboard := web.New(web.Options{Cluster: looks, Address: &net.TCPAddr{IP: net.IPv6loopback}, OwnerToken: ownerToken, Log: log})
	for i, want := range []int{http.StatusInternalServerError, http.StatusOK, http.StatusInternalServerError, http.StatusOK} {
		answer := httptest.NewRecorder()
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/api/queues", nil)
		request.Header.Set("Authorization", "Bearer "+ownerToken)
		dashboard.ServeHTTP(answer, request)
		if answer.Code != want || strings.Contains(answer.Body.String(), "goroutine") {
			t.Errorf("request %d: got %d %s, want %d and no stack", i, answer.Code, answer.Body, want)
		}
	}
	if !strings.Contains(logged.String(), "in a look") || !strings.Contains(logged.String(), "in a request") {
		t.Errorf("the log lacks a panic: %s", &logged)
	}
}
