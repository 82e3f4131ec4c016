package gateway

import (
	"cmp"
	"context"
	"hash/fnv"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
)

// fleet is the gateway's view of the workers. It only guides: a worker's claim decides.
type fleet struct {
	refreshing sync.Mutex // so that an older reading never replaces a newer

	mu      sync.Mutex
	members map[string]member
}

type member struct {
	link.Worker
	life context.Context // ends when the worker is given up
	end  context.CancelFunc
}

// bound returns a context that also ends with the worker, for one that hangs never closes its connections.
func (m member) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(m.life, cancel)
	return ctx, func() { stop(); cancel() }
}

func (f *fleet) refresh(ctx context.Context, db *records.DB) error {
	f.refreshing.Lock()
	defer f.refreshing.Unlock()
	workers, err := db.Workers(ctx)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	members := map[string]member{}
	for _, w := range workers {
		m, known := f.members[w.ID]
		if !known {
			m.life, m.end = context.WithCancel(context.Background())
		}
		m.Worker = w
		members[w.ID] = m
		delete(f.members, w.ID)
	}
	for _, gone := range f.members {
		gone.end()
	}
	f.members = members
	return nil
}

func (f *fleet) update(w link.Worker) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m, known := f.members[w.ID]; known {
		m.Worker = w
		f.members[w.ID] = m
	}
}

func (f *fleet) get(id string) (member, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m, known := f.members[id]
	return m, known
}

// pool returns the total room of each worker of a pool, by its ID.
func (f *fleet) pool(name string) map[string]link.Room {
	f.mu.Lock()
	defer f.mu.Unlock()
	totals := map[string]link.Room{}
	for id, m := range f.members {
		if m.Pool == name && !m.Draining {
			totals[id] = m.Total
		}
	}
	return totals
}

// choices returns the workers that could run a sandbox, best first: those with free room before
// those who would have to make it, and among them the one with a copy. The rest are in an order
// that spreads sandboxes, and is the same on every gateway.
// A sandbox that has run goes only to workers like the one that saved it, if there are any, since others might not restore its memory.
func (f *fleet) choices(t link.Template, id, snapshot, hasCopy string) ([]member, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var choices []member
	why := fault.Full.Errorf("the pool %s has no worker", t.Pool)
	for _, m := range f.members {
		switch {
		case m.Pool != t.Pool || m.Draining:
		case m.Runtimes[t.Runtime] == "":
			why = fault.Invalid.Errorf("no worker of the pool %s has the runtime %s", t.Pool, t.Runtime)
		case !m.Total.Holds(t.Need()):
			why = fault.Invalid.Errorf("no worker of the pool %s is large enough for %s of memory and %s", t.Pool, resource.NewQuantity(t.TotalMemory(), resource.BinarySI), english.Plural(t.Limits.GPUs, "GPU", "GPUs"))
		default:
			choices = append(choices, m)
		}
	}
	if choices == nil {
		return nil, why
	}
	alike := func(m member) bool { return m.Runtimes[t.Runtime] == t.MadeBy(snapshot) }
	if snapshot != t.Snapshot && slices.ContainsFunc(choices, alike) {
		choices = slices.DeleteFunc(choices, func(m member) bool { return !alike(m) })
	}
	rank := func(m member) uint64 {
		hash := fnv.New32a()
		_, _ = hash.Write([]byte(m.ID + id))
		rank := uint64(hash.Sum32())
		if m.ID != hasCopy {
			rank += 1 << 32
		}
		if !m.Free.Holds(t.Need()) {
			rank += 1 << 33
		}
		return rank
	}
	slices.SortFunc(choices, func(a, b member) int { return cmp.Compare(rank(a), rank(b)) })
	return choices, nil
}
