//go:build node && linux

package service_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/sandboxtest"
	"allot.sh/allot/internal/sandbox/service"
)

// allowing gives a worker the operator's egress rules.
func allowing(rules ...string) func(*service.Worker) {
	return func(w *service.Worker) { w.Egress = rules }
}

// The server is on the loopback that the test shares with its workers.
func TestATenantsRuleOpensNoMoreThanTheOperators(t *testing.T) {
	var reached atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer server.Close()
	address := server.Listener.Addr().String()
	r := start(t, sandboxtest.Options{})
	template := agent("curious")
	template.Egress = []string{address, "0.0.0.0/0:*", "*:*"}

	lenient := r.worker("lenient", 1, "", allowing("*:*", address))
	r.define(template)
	r.Create("curious", "a")
	r.Expect("a", "/get?"+server.URL, "200")
	r.Must(lenient.stop())

	t.Log("under the default, the stored template opens nothing on loopback, and its like is refused")
	r.worker("usual", 2, "")
	_, port, _ := net.SplitHostPort(address)
	for _, host := range []string{"127.0.0.1", "localhost", "[::ffff:127.0.0.1]"} {
		r.Expect("a", "/get?http://"+host+":"+port, "403")
	}
	if reached.Load() != 1 {
		t.Errorf("the server was reached %d times", reached.Load())
	}
	template.Name = "another"
	_, err := r.Ada.CreateTemplate(t.Context(), template, agentFiles)
	r.Refused(err, fault.Invalid, address+`" can never open anything`)
}

func TestOneBusySandboxLocksOutNobody(t *testing.T) {
	r := start(t, sandboxtest.Options{MinAwake: time.Millisecond})
	r.worker("one", 1, "")
	r.define(agent("agent"))
	_, err := r.Bob.CreateTemplate(t.Context(), agent("agent"), agentFiles)
	r.Must(err)
	_, err = r.Bob.Create(t.Context(), sandbox.Creation{Name: "guest", Template: "agent", Env: map[string]string{"GREETING": "hello"}})
	r.Must(err)
	r.Create("agent", "hog")
	r.count("hog", 1)
	// A request that never ends keeps it busy.
	stream, err := r.Ada.Do(t.Context(), http.MethodGet, "/v1/sandboxes/hog/http/stream", nil, nil)
	r.Must(err)
	defer stream.Body.Close()

	t.Log("the other tenant's commands run, with its sandbox's variables under their own")
	for want, env := range map[string]map[string]string{"0hello": nil, "0bye": {"GREETING": "bye"}} {
		var said strings.Builder
		command := guest.Exec{Process: guest.Process{Command: []string{"/agent", "cat"}, Env: env}}
		if _, err := r.Bob.Exec(t.Context(), "guest", command, io.Discard, &said); err != nil || said.String() != want {
			t.Fatalf("the command says %q, want %q: %v", said.String(), want, err)
		}
	}

	t.Log("when its lifetime is over, the first carries on with nothing lost")
	_, err = r.Bob.SetExpiry(t.Context(), "guest", sandbox.Expiry{Lifetime: sandbox.Duration(time.Millisecond)})
	r.Must(err)
	r.Until("the sandbox is deleted", func() bool { _, err := r.Bob.Sandbox(t.Context(), "guest"); return fault.CodeOf(err) == fault.NotFound })
	r.count("hog", 2)
}
