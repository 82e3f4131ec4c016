package guest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

// keeper looks after the template's containers.
type keeper struct {
	vm       bool
	children *children
	losses   losses
	// containers has the main one first.
	containers atomic.Pointer[[]*container]
	// greeted is false while a template boots.
	greeted atomic.Bool
	// killing is held from measuring memory until the victim has gone, so that one excess costs one process.
	killing sync.Mutex
	// enforced is when the guest last killed for memory without being asked. killing guards it.
	enforced time.Time
}

func newKeeper(vm bool, children *children) *keeper {
	k := &keeper{vm: vm, children: children}
	k.containers.Store(&[]*container{newContainer(Container{})})
	return k
}

func (k *keeper) all() []*container { return *k.containers.Load() }

func (k *keeper) addRoutes(mux *http.ServeMux) {
	mux.Handle("POST /start", fault.Handler(k.start))
	mux.Handle("POST /greet", fault.Handler(k.greet))
	mux.Handle("POST /loss", fault.Handler(k.losses.serve))
	mux.Handle("POST /relieve", fault.Handler(k.relieve))
	mux.HandleFunc("GET /logs", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, k.containerOf(r).log) })
}

// start answers with the first failure, but starts and keeps trying all that it can: a sandbox that
// is booted afresh may have files that break a command, and its user must get in to mend them.
func (k *keeper) start(_ http.ResponseWriter, r *http.Request) error {
	var s Start
	if err := json.NewDecoder(r.Body).Decode(&s); err != nil {
		return err
	}
	_ = newGeneration() // the greeting tries again, and reports a failure
	main := newContainer(s.Container)
	helpers, failure := prepareHelpers(main, s)
	k.containers.Store(new(append([]*container{main}, helpers...)))
	if len(helpers) > 0 {
		go k.enforceLimits()
	}
	for _, c := range append(helpers, main) {
		if c.Dir != "" {
			_ = c.inside(func() error { return os.MkdirAll(c.Dir, 0o755) }) // starting the command reports a failure better
		}
		if len(c.Command) == 0 {
			continue
		}
		ended, err := k.keep(c)
		if failure = cmp.Or(failure, err); failure == nil {
			failure = k.awaitReady(r.Context(), c, ended)
		}
	}
	if failure != nil {
		k.losses.take() // or it would be told twice
	}
	return failure
}

// containerOf returns the container that a request names, and otherwise the main one.
func (k *keeper) containerOf(r *http.Request) *container {
	name, all := r.URL.Query().Get(ContainerParameter), k.all()
	for _, c := range all {
		if c.Name == name {
			return c
		}
	}
	return all[0]
}

// serveInside has a handler see the files of the container that a request names, and start its processes there.
// That holds for the handler's own goroutine alone.
func (k *keeper) serveInside(handler http.Handler) http.Handler {
	return fault.Handler(func(w http.ResponseWriter, r *http.Request) error {
		c := k.containerOf(r)
		if name := r.URL.Query().Get(ContainerParameter); name != c.Name {
			return fault.NotFound.Errorf("the sandbox has no helper container %.80q", name)
		}
		return c.inside(func() error { handler.ServeHTTP(w, r); return nil })
	})
}
