package worker

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"allot.sh/allot/internal/sandbox/egress"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/snapshot"
)

const (
	// templateLife is how long a worker keeps a template that no sandbox uses.
	templateLife = time.Hour
	// spareDelay keeps the making of a spare from competing with the wake-up that took the last.
	spareDelay = 400 * time.Millisecond
)

// template is what a worker needs to start a template's sandboxes.
type template struct {
	link.Template
	runtime machine.Runtime
	root    string
	policy  egress.Policy
	// golden is the template's snapshot. Most chunks of any sandbox's are in it.
	golden snapshot.Copy
	// recorded is false while it is being built, when its absence from the records means nothing.
	recorded atomic.Bool
	ctx      context.Context

	mu       sync.Mutex
	spare    machine.Machine // created and not started
	restock  *time.Timer
	disposed bool
}

func (w *worker) newTemplate(spec link.Template) (*template, error) {
	runtime := w.Runtimes[spec.Runtime]
	if runtime == nil || spec.Version != "" && spec.Version != runtime.Version() {
		return nil, fault.Unavailable.Errorf("the worker %s lacks the template's version of %s", w.Name, spec.Runtime)
	}
	spec.Version = runtime.Version()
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
			if _, err = w.Store.Fetch(ctx, spec.Root, t.root, snapshot.Copy{}); err == nil {
				err = t.runtime.Unpack(ctx, t.root)
			}
			if err == nil {
				t.golden, err = w.Store.Fetch(ctx, spec.Snapshot, w.newPath(), snapshot.Copy{})
			}
			if err != nil {
				_ = os.RemoveAll(t.root)
			}
			return err
		})
	})
	if err == nil {
		it.value.recorded.Store(true)
	}
	return it, err
}

func (t *template) create(ctx context.Context, gpus []string) (machine.Machine, error) {
	return t.runtime.Create(ctx, machine.Config{Root: t.root, MilliCPU: t.Limits.CPU.MilliValue(), Memory: t.Need().Memory, GPUs: gpus})
}

// machine returns the spare if there is one. A template with GPUs has none, since it would hold them.
func (t *template) machine(ctx context.Context, gpus []string) (machine.Machine, error) {
	t.mu.Lock()
	m := t.spare
	t.spare = nil
	if len(gpus) == 0 && t.restock == nil {
		t.restock = time.AfterFunc(spareDelay, t.makeSpare)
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
	return t.create(ctx, gpus)
}

func (t *template) makeSpare() {
	m, err := t.create(t.ctx, nil) // the next wake-up meets the same error, and reports it
	t.mu.Lock()
	defer t.mu.Unlock()
	t.restock = nil
	if err == nil && t.disposed {
		m.Stop()
	} else if err == nil {
		t.spare = m
	}
}

func (t *template) dispose() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.disposed = true; t.restock != nil {
		t.restock.Stop()
	}
	if t.spare != nil {
		t.spare.Stop()
	}
	_, _ = os.RemoveAll(t.root), os.RemoveAll(t.golden.Dir) // at worst they go with the worker's folder
}
