//go:build node && linux

package service_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"allot.sh/allot/internal/sandbox/fault"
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
