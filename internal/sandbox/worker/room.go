package worker

import (
	"cmp"
	"slices"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
)

// youth is how long a sandbox that has woken is expected to fall idle soon.
const youth = 5 * time.Second

// lot is the room that one machine has or is about to have. Its fields are guarded by the worker's mu.
// The worker's free room and all of its lots always add up to its total.
//
// A machine that runs has all that it may need. A frozen one cannot grow, so it has only the memory that it uses.
type lot struct {
	need, has link.Room
	gpus      []string
	// Their room is in this lot already. The frozen are stopped, and the victims suspended, before it is used.
	frozen  []*warm
	victims []victim
	// warm, if set, is the very machine that the lot is for.
	warm *warm
}

type victim struct {
	*resident
	run *run
	had link.Room
}

// reserve takes free room. If that is too little it takes the room of warm machines, and then of the sandboxes
// that have been paused longest. Last it takes that of the sandboxes to displace, in their order, however busy they are.
// The lot also takes a warm machine of the snapshot, if there is one.
func (w *worker) reserve(need link.Room, snapshot string, displace []string) (*lot, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.draining {
		return nil, fault.Full.Errorf("the worker %s is shutting down", w.Name)
	}
	l := &lot{need: need}
	others := slices.Clone(w.warm)
	if i := slices.IndexFunc(others, func(m *warm) bool { return m.snapshot == snapshot }); i >= 0 {
		l.warm, l.has = others[i], others[i].room
		others = slices.Delete(others, i, i+1)
	}
	taken := link.Room{Memory: min(max(0, need.Memory-l.has.Memory), w.free.Memory), GPUs: min(need.GPUs, w.free.GPUs)}
	l.has = l.has.Plus(1, taken)
	if !l.has.Holds(need) {
		w.crowded = time.Now()
		candidates := w.candidates(displace)
		if w.expectsRoom(need, candidates) {
			candidates = nil
		}
		others = l.enlarge(others, candidates)
	}
	if !l.has.Holds(need) {
		return nil, fault.Full.Errorf("the worker %s has no room for %s", w.Name, roomText(need))
	}
	w.free, w.warm = w.free.Plus(-1, taken), others
	for _, v := range l.victims {
		v.run.doomed.Store(true)
		v.run.lot.has = link.Room{}
	}
	return l, nil
}

// expectsRoom reports whether waiting is likely to be quicker than suspending. In a burst, most of the
// memory is held by sandboxes that have only just started, and that will leave what they do not use.
func (w *worker) expectsRoom(need link.Room, candidates []victim) bool {
	var held int64
	for _, v := range candidates {
		held += v.had.Memory
	}
	if need.GPUs > 0 || held >= w.Memory/2 {
		return false
	}
	for l, admitted := range w.young {
		if time.Since(admitted) < youth && l.need.Holds(need) {
			return true
		}
	}
	return false
}

// enlarge adds the room of others to a lot until it is large enough, and returns the warm machines that it spares.
func (l *lot) enlarge(others []*warm, candidates []victim) []*warm {
	// GPUs first, since their holders free memory too.
	for _, v := range candidates {
		if l.has.GPUs < l.need.GPUs && v.had.GPUs > 0 {
			l.victims, l.has = append(l.victims, v), l.has.Plus(1, v.had)
		}
	}
	for l.has.Memory < l.need.Memory && len(others) > 0 {
		l.frozen, l.has = append(l.frozen, others[0]), l.has.Plus(1, others[0].room)
		others = others[1:]
	}
	for _, v := range candidates {
		if l.has.Memory < l.need.Memory && !slices.Contains(l.victims, v) {
			l.victims, l.has = append(l.victims, v), l.has.Plus(1, v.had)
		}
	}
	return others
}

// candidates returns those who may be suspended for their room, in order.
func (w *worker) candidates(displace []string) []victim {
	var paused, busy []victim
	for _, r := range w.residents {
		if n := r.awake; n != nil && n.paused.Load() && !n.doomed.Load() {
			paused = append(paused, victim{r, n, n.lot.has})
		}
	}
	slices.SortFunc(paused, func(a, b victim) int { return a.run.lastActive.Load().Compare(*b.run.lastActive.Load()) })
	for _, id := range displace {
		if r := w.residents[id]; r != nil && r.awake != nil && !r.awake.doomed.Load() {
			if v := (victim{r, r.awake, r.awake.lot.has}); !slices.Contains(paused, v) && !slices.Contains(busy, v) {
				busy = append(busy, v)
			}
		}
	}
	return append(paused, busy...)
}

// occupy clears a lot of others, and gives it its devices.
func (w *worker) occupy(l *lot) error {
	w.stopWarm(l.frozen...)
	l.frozen = nil
	for _, v := range l.victims {
		err := w.inTurn(v.id, func(r *resident) error {
			if r.run != v.run {
				return nil
			}
			if err := w.checkpoint(r, stopping); r.run != nil {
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
	w.stopWarm(append(l.frozen, l.warm)...)
	// A victim that is in the middle of stopping still has its devices, so wait for its turn.
	for _, v := range l.victims {
		_ = w.inTurn(v.id, func(r *resident) error {
			w.mu.Lock()
			defer w.mu.Unlock()
			if r.run == v.run {
				v.run.lot.has, l.has = v.had, l.has.Plus(-1, v.had)
				v.run.doomed.Store(false)
			}
			return nil
		})
	}
	w.change(func() {
		w.free, w.gpus = w.free.Plus(1, l.has), append(w.gpus, l.gpus...)
		*l = lot{need: l.need}
		delete(w.young, l)
	})
}

// shrink gives back the memory that a frozen run does not use.
func (w *worker) shrink(n *run) {
	used := n.Memory()
	w.change(func() {
		unused := link.Room{Memory: max(0, n.lot.has.Memory-used)}
		w.free, n.lot.has = w.free.Plus(1, unused), n.lot.has.Plus(-1, unused)
		delete(w.young, n.lot)
	})
}

// thaw lets a sandbox run once it has all of its room again, and calls admitted when that is certain.
// If admitted is nil it takes only free room.
func (w *worker) thaw(r *resident, displace []string, admitted func()) error {
	n := r.run
	if !n.paused.Load() && !n.doomed.Load() {
		n.touch()
		return nil
	}
	w.mu.Lock()
	missing := n.lot.need.Plus(-1, n.lot.has)
	// While it is doomed, nobody takes it for a victim.
	mine := (admitted != nil || w.free.Holds(missing)) && n.doomed.CompareAndSwap(false, true)
	w.mu.Unlock()
	if !mine {
		return fault.Full.Errorf("the sandbox has made room for another")
	}
	defer n.doomed.Store(false)
	if err := w.regain(n.lot, missing, displace, admitted); err != nil {
		return err
	}
	n.touch()
	r.stale = true
	return n.setPaused(false)
}

func (w *worker) regain(l *lot, missing link.Room, displace []string, admitted func()) error {
	if missing == (link.Room{}) {
		return nil
	}
	more, err := w.reserve(missing, "", displace)
	if err != nil {
		return err
	}
	if admitted != nil {
		admitted()
	}
	if err := w.occupy(more); err != nil {
		w.vacate(more)
		return err
	}
	w.change(func() { l.has = l.need })
	return nil
}
