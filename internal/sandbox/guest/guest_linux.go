package guest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/machine"
)

type guest struct {
	vm       bool
	template atomic.Pointer[Process]
	children children
	log      *Tail
	ended    chan error
}

// Run serves until the template's command ends, and returns how it did.
func Run(vm bool) error {
	if vm {
		if err := bootSystem(); err != nil {
			return err
		}
	}
	if hosts, _ := os.ReadFile("/etc/hosts"); len(hosts) == 0 { // images leave this to the runtime
		_, _ = os.MkdirAll("/etc", 0o755), os.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost sandbox\n"), 0o644)
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp4", fmt.Sprint(":", machine.GuestPort))
	if err != nil {
		return err
	}
	g := &guest{vm: vm, log: NewTail(64 << 10), ended: make(chan error, 1)}
	g.children.reap()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /logs", g.logs)
	mux.Handle("POST /start", fault.Handler(g.start))
	mux.Handle("POST /greet", fault.Handler(g.greet))
	mux.Handle("POST /exec", fault.Handler(g.exec))
	mux.Handle("GET /files", fault.Handler(getFile))
	mux.Handle("PUT /files", fault.Handler(g.putFile))
	go func() {
		g.ended <- http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// The guest is root, and the template's command need not be.
			if !strings.HasPrefix(r.RemoteAddr, machine.HostAddress+":") {
				fault.Write(w, fault.Unauthenticated.Errorf("only the worker may call"))
				return
			}
			mux.ServeHTTP(w, r)
		}))
	}()
	return <-g.ended
}
