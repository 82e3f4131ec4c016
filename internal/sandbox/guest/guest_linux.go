package guest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/machine"
)

type guest struct {
	children  children
	keeper    *keeper
	processes processes
	watches   watches
}

// template returns what the template says of the container that a request is about.
func (g *guest) template(r *http.Request) Process { return g.keeper.containerOf(r).Process }

// Run serves for as long as the sandbox lives.
func Run(vm bool) error {
	prepare := withholdCapabilities
	if vm {
		prepare = bootSystem
	}
	if err := prepare(); err != nil {
		return err
	}
	writeHosts()
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp4", fmt.Sprint(":", machine.GuestPort))
	if err != nil {
		return err
	}
	g := new(guest)
	g.keeper = newKeeper(vm, &g.children)
	g.children.reap()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("POST /loopback", fault.Handler(relayToLoopback))
	g.keeper.addRoutes(mux)
	g.addProcessRoutes(mux)
	g.addFileRoutes(mux)
	routes := g.keeper.serveInside(mux)
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The guest is root, and the template's command need not be.
		if !strings.HasPrefix(r.RemoteAddr, machine.HostAddress+":") {
			fault.Write(w, fault.Unauthenticated.Errorf("only the worker may call"))
			return
		}
		routes.ServeHTTP(w, r)
	}))
}
