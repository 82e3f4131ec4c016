package worker

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
)

// lot is the room that one run has or is about to have. Its fields are guarded by the worker's mu.
// The worker's free room and all of its lots always add up to its total.
type lot struct {
	need, has link.Room
	gpus      []string
	victims   []victim // who must be suspended before it has what it needs
}

type victim struct {
	*resident
	run *run
}

// reserve takes free room and, if that is too little, the room of the sandboxes that have been paused longest.
// Last it takes that of the sandboxes to displace, in their order, however busy they are.
func (w *worker) reserve(need link.Room, displace []string) (*lot, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.draining {
		return nil, fault.Full.Errorf("the worker %s is shutting down", w.Name)
	}
	taken := link.Room{Memory: min(need.Memory, w.free.Memory), GPUs: min(need.GPUs, w.free.GPUs)}
	l, hoped := &lot{need: need, has: taken}, taken
	var paused []victim
	for _, r := range w.residents {
		if n := r.awake; n != nil && n.paused.Load() && !n.doomed.Load() {
			paused = append(paused, victim{r, n})
		}
	}
	slices.SortFunc(paused, func(a, b victim) int { return a.run.lastActive.Load().Compare(*b.run.lastActive.Load()) })
	for _, id := range displace {
		if r := w.residents[id]; r != nil && r.awake != nil && !r.awake.doomed.Load() && !slices.Contains(paused, victim{r, r.awake}) {
			paused = append(paused, victim{r, r.awake})
		}
	}
	// GPUs first, since their holders free memory too.
	for _, v := range paused {
		if hoped.GPUs < need.GPUs && v.run.lot.has.GPUs > 0 {
			l.victims, hoped = append(l.victims, v), hoped.Plus(1, v.run.lot.has)
		}
	}
	for _, v := range paused {
		if hoped.Memory < need.Memory && !slices.Contains(l.victims, v) {
			l.victims, hoped = append(l.victims, v), hoped.Plus(1, v.run.lot.has)
		}
	}
	if !hoped.Holds(need) {
		return nil, fault.Full.Errorf("the worker %s has no room for %s", w.Name, roomText(need))
	}
	w.free, l.has = w.free.Plus(-1, taken), hoped
	for _, v := range l.victims {
		v.run.doomed.Store(true)
		v.run.lot.has = link.Room{}
	}
	return l, nil
}

// occupy suspends a lot's victims, and gives it its devices.
func (w *worker) occupy(l *lot) error {
	for _, v := range l.victims {
		err := w.inTurn(v.id, func(r *resident) error {
			if r.run != v.run {
				return nil
			}
			if err := w.checkpoint(r); r.run != nil {
				return err
			}
			return nil
		})
		if err != nil {
			return cmp.Or(w.ctx.Err(), fault.CodeOf(err).Errorf("cannot make room: %v", err))
		}
	}
	w.change(func() {
		w.free, l.has, l.victims = w.free.Plus(1, l.has).Plus(-1, l.need), l.need, nil
		l.gpus, w.gpus = slices.Clone(w.gpus[:l.need.GPUs]), w.gpus[l.need.GPUs:]
	})
	return nil
}

// vacate gives up a lot. Victims that are still awake get their room back.
func (w *worker) vacate(l *lot) {
	// A victim that is in the middle of stopping still has its devices, so wait for its turn.
	for _, v := range l.victims {
		_ = w.inTurn(v.id, func(r *resident) error {
			w.mu.Lock()
			defer w.mu.Unlock()
			if r.run == v.run {
				v.run.lot.has, l.has = v.run.lot.need, l.has.Plus(-1, v.run.lot.need)
				v.run.doomed.Store(false)
			}
			return nil
		})
	}
	w.change(func() {
		w.free, w.gpus = w.free.Plus(1, l.has), append(w.gpus, l.gpus...)
		l.has, l.gpus, l.victims = link.Room{}, nil, nil
	})
}
