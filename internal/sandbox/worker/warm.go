package worker

import (
	"slices"
	"time"

	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// warm is a frozen machine that nothing outside has seen since it equalled a snapshot. Whoever would restore
// that snapshot may thaw it instead, and whoever needs its room may stop it.
type warm struct {
	machine.Machine
	snapshot string
	memory   string // the folder that the snapshot has, or had
	origin   snapshot.Origin
	template *item[*template]
	room     link.Room
}

// isSpare reports whether its snapshot is its template's.
func (m *warm) isSpare() bool { return m.snapshot == m.template.value.Snapshot }

// keepWarm ends a sealed run, and keeps its machine if nobody wants the room.
func (w *worker) keepWarm(n *run, snapshot, memory string) {
	if len(n.lot.gpus) > 0 || n.setPaused(true) != nil {
		w.end(n)
		return
	}
	w.shrink(n)
	kept := false
	w.change(func() {
		if kept = !n.doomed.Load() && !w.draining; kept {
			w.warm = append(w.warm, &warm{n.Machine, snapshot, memory, n.origin, n.template, n.lot.has})
		}
	})
	if kept {
		close(n.stopped)
	} else {
		w.end(n)
	}
}

// thawWarm returns a run of the lot's warm machine, if that is of the snapshot and still lives. Otherwise it stops the machine.
func (w *worker) thawWarm(l *lot, snapshot string) *run {
	m := l.warm
	if l.warm = nil; m == nil {
		return nil
	}
	n := newRun(m.Machine, m.origin, m.memory, m.template, l)
	if m.snapshot != snapshot || n.open(w.ctx) != nil || m.SetPaused(false) != nil || n.hasEnded() {
		w.halt(n)
		return nil
	}
	return n
}

// dropWarm stops the warm machines that pass a test, and frees their room. The test is called with mu held.
func (w *worker) dropWarm(unwanted func(*warm) bool) {
	var dropped []*warm
	var room link.Room
	w.mu.Lock()
	w.warm = slices.DeleteFunc(w.warm, func(m *warm) bool {
		if !unwanted(m) {
			return false
		}
		dropped, room = append(dropped, m), room.Plus(1, m.room)
		return true
	})
	w.mu.Unlock()
	if dropped != nil {
		w.stopWarm(dropped...)
		w.change(func() { w.free = w.free.Plus(1, room) })
	}
}

func (w *worker) stopWarm(machines ...*warm) {
	for _, m := range machines {
		if m != nil {
			m.Stop()
			w.templates.release(m.template, time.Now().Add(templateLife))
		}
	}
}
