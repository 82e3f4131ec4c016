package worker

import (
	"context"
	"runtime"
	"sync"
	"time"

	"allot.sh/allot/internal/sandbox/snapshot"
)

// A spare is a warm machine of a template's own snapshot, which the next new sandbox takes.
const (
	// A template has as many spares as it has had new sandboxes within one burst, during the last demandLife.
	burst      = time.Second
	demandLife = 10 * time.Minute
	// Spares take at most one part in spareShare of the worker's memory.
	spareShare = 4
)

// demand follows how a template's new sandboxes come.
type demand struct {
	mu                  sync.Mutex
	last, began, peaked time.Time
	count, peak         int // in the burst that began last, and in the largest
	repeated            bool
}

func (d *demand) note(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now.Sub(d.began) > burst {
		d.began, d.count = now, 0
	}
	d.count++
	if d.count >= d.peak || now.Sub(d.peaked) > demandLife {
		d.peak, d.peaked = d.count, now
	}
	d.repeated, d.last = now.Sub(d.last) < demandLife, now
}

// wanted returns a number of spares, and whether a burst is under way, with which making them would compete.
func (d *demand) wanted(now time.Time) (spares int, bursting bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.repeated || now.Sub(d.peaked) > demandLife {
		return 0, false
	}
	return d.peak, now.Sub(d.last) < kernelDelay
}

func (d *demand) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.peak = 0
}

// keepSpares makes a spare for each template that lacks one, and stops those that are no longer wanted.
func (w *worker) keepSpares(now time.Time) {
	wanted, room := map[*item[*template]]int{}, w.Memory/spareShare
	var calm []*item[*template]
	for _, it := range w.templates.all() {
		defer w.templates.release(it, time.Time{})
		spares, bursting := it.value.demand.wanted(now)
		if wanted[it] = min(spares, w.Spares); !bursting {
			calm = append(calm, it)
		}
	}
	w.dropWarm(func(m *warm) bool {
		if !m.isSpare() {
			return false
		}
		wanted[m.template]--
		room -= m.room.Memory
		return wanted[m.template] < 0
	})
	for _, it := range calm {
		t := it.value
		if wanted[it] <= 0 || t.Limits.GPUs > 0 {
			continue
		}
		start := t.start.Load()
		size := start.Index.Size(snapshot.Memory)
		if size > room || t.isOutdated(start.Index) || !w.hasRoomToSpare(t, now) {
			continue
		}
		room -= size
		if err := w.makeSpare(it); err != nil && w.ctx.Err() == nil {
			t.demand.forget() // a new sandbox meets the same error, and deals with it
		}
	}
}

func (w *worker) hasRoomToSpare(t *template, now time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.free.Memory >= 2*t.Need().Memory && !w.isCrowded(now) && len(w.starts) < runtime.NumCPU()
}

func (w *worker) makeSpare(it *item[*template]) error {
	t := it.value
	ctx, cancel := context.WithTimeout(w.ctx, stepTimeout)
	defer cancel()
	l, err := w.reserve(t.Need(), "", nil)
	if err != nil {
		return err
	}
	var n *run
	if err = w.occupy(l); err == nil {
		start := t.start.Load()
		n, err = w.start(ctx, it, l, plan{origin: start.Index.Origin, memory: start.Dir, check: func() error { return start.check(ctx) }})
	}
	if err != nil {
		w.vacate(l)
		return err
	}
	n.seal(0)
	// Its pages are loaded in the background.
	for before, deadline := int64(0), time.Now().Add(time.Minute); n.Memory() > before+1<<20 && time.Now().Before(deadline); time.Sleep(tick) {
		before = n.Memory()
	}
	w.keepWarm(n, t.Snapshot, n.memory)
	return nil
}
