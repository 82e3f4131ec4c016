package worker

import (
	"cmp"
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/egress"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/snapshot"
)

const (
	// templateLife is how long a worker keeps a template that no sandbox uses.
	templateLife = time.Hour
	// kernelDelay keeps the making of a waiting kernel from competing with the wake-up that took the last.
	kernelDelay = 400 * time.Millisecond
)

// template is what a worker needs to start a template's sandboxes.
type template struct {
	link.Template
	runtime machine.Runtime
	root    string
	policy  egress.Policy
	// golden is the template's snapshot. Most chunks of any sandbox's are in it.
	golden snapshot.Copy
	// start is what new sandboxes start from: golden, unless this worker has booted the template again.
	start      atomic.Pointer[start]
	unbootable atomic.Bool
	demand     demand
	// recorded is false while it is being built, when its absence from the records means nothing.
	recorded atomic.Bool
	ctx      context.Context

	mu       sync.Mutex
	folders  []string        // of every start that it has had
	kernel   machine.Machine // created and not started
	restock  *time.Timer
	disposed bool
}

// start is a snapshot that is restored many times, and checked only once.
type start struct {
	snapshot.Copy
	checked atomic.Bool
}

func (s *start) check(ctx context.Context) error {
	if s.checked.Load() {
		return nil
	}
	err := s.Verify(ctx, snapshot.Memory)
	s.checked.Store(err == nil)
	return err
}

func (t *template) setStart(c snapshot.Copy) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.folders = append(t.folders, c.Dir)
	t.start.Store(&start{Copy: c})
}

// origin describes the machines that this worker boots for the template.
func (t *template) origin() snapshot.Origin {
	return snapshot.Origin{Disk: t.Disk(), Guest: guest.Version}
}

// isOutdated reports whether a boot would give a newer guest than a snapshot has. A microVM's is part of its template.
func (t *template) isOutdated(x *snapshot.Index) bool {
	return x.Guest < guest.Version && t.Runtime == sandbox.GVisor && !t.unbootable.Load()
}

func (w *worker) newTemplate(spec link.Template) (*template, error) {
	runtime := w.Runtimes[spec.Runtime]
	if runtime == nil {
		return nil, fault.Unavailable.Errorf("the worker %s lacks the runtime %s", w.Name, spec.Runtime)
	}
	spec.Version = cmp.Or(spec.Version, runtime.Version())
	rules, err := egress.Parse(spec.Egress)
	if err != nil {
		return nil, fault.Invalid.Errorf("egress: %v", err)
	}
	policy := egress.Policy{Template: rules, Operator: w.Egress}
	return &template{Template: spec, policy: policy, runtime: runtime, root: w.newPath(), ctx: w.ctx}, nil
}

// template returns a template for the caller to release, fetching it if need be.
func (w *worker) template(ctx context.Context, spec link.Template) (*item[*template], error) {
	it, err := w.templates.take(spec.ID, func() (*template, error) {
		t, err := w.newTemplate(spec)
		if err != nil {
			return nil, err
		}
		return t, w.withDisk(func() error {
			if _, err = w.Store.Fetch(ctx, spec.Root, snapshot.Whole, t.root, snapshot.Copy{}); err == nil {
				err = t.runtime.Unpack(ctx, t.root)
			}
			if err == nil {
				t.golden, err = w.Store.Fetch(ctx, spec.Snapshot, snapshot.Memory, w.newPath(), snapshot.Copy{})
			}
			if err != nil {
				_ = os.RemoveAll(t.root)
				return err
			}
			t.setStart(t.golden)
			return nil
		})
	})
	if err == nil {
		it.value.recorded.Store(true)
	}
	return it, err
}

func (t *template) config() machine.Config {
	return machine.Config{Root: t.root, MilliCPU: t.TotalMilliCPU(), Memory: t.Need().Memory, Disk: t.Disk()}
}

// machine returns the waiting kernel if there is one and it suits. A template with GPUs has none, since it would hold them.
func (t *template) machine(ctx context.Context, config machine.Config) (machine.Machine, error) {
	if usual := len(config.GPUs) == 0 && config.Files == "" && config.Disk == t.Disk(); !usual {
		return t.runtime.Create(ctx, config)
	}
	t.mu.Lock()
	m := t.kernel
	t.kernel = nil
	if t.restock == nil {
		t.restock = time.AfterFunc(kernelDelay, t.makeKernel)
	}
	t.mu.Unlock()
	if m != nil {
		select {
		case <-m.Done():
			m.Stop()
		default:
			return m, nil
		}
	}
	return t.runtime.Create(ctx, config)
}

func (t *template) makeKernel() {
	m, err := t.runtime.Create(t.ctx, t.config()) // the next wake-up meets the same error, and reports it
	t.mu.Lock()
	defer t.mu.Unlock()
	t.restock = nil
	if err == nil && t.disposed {
		m.Stop()
	} else if err == nil {
		t.kernel = m
	}
}

func (t *template) dispose() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.disposed = true; t.restock != nil {
		t.restock.Stop()
	}
	if t.kernel != nil {
		t.kernel.Stop()
	}
	for _, dir := range append(t.folders, t.root) {
		_ = os.RemoveAll(dir) // at worst it goes with the worker's folder
	}
}
