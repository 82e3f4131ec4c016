package guest

import (
	"context"
	"slices"
	"sync"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

const (
	maxEvent = 32 << 10
	// A reader that was cut off is waited for so many ticks. Unlike a deadline, they do not all pass during a suspension.
	graceTicks = 6
	graceTick  = 5 * time.Second
)

// output keeps the latest of what a process wrote. It makes the process wait rather than overwrite what a reader still needs.
type output struct {
	mu      sync.Mutex
	changed sync.Cond
	// ring has the len(ring) bytes before end, each at its offset modulo MaxOutput.
	ring []byte
	end  int64
	// turns are the offsets at which stderr begins and ends, by turns. Only whole pairs are ever removed.
	turns   []int64
	readers map[string]*reader
	exit    *Event
}

// reader is one connection's place in an output.
type reader struct {
	name string
	// sends is whether it sends receipts. Otherwise, what has been sent to it counts as read.
	sends bool
	// needs is the first byte that it may yet ask for, and next the first that it has not been sent.
	needs, next int64
}

func newOutput() *output {
	o := &output{readers: map[string]*reader{}}
	o.changed.L = &o.mu
	return o
}

func (o *output) change(do func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	do()
	o.changed.Broadcast()
}

func (o *output) start() int64 { return o.end - int64(len(o.ring)) }

// needed returns how many of the latest bytes some reader needs.
func (o *output) needed() (size int64) {
	for _, r := range o.readers {
		size = max(size, o.end-r.needs)
	}
	return size
}

// write takes at most maxEvent bytes of one stream.
func (o *output) write(e Event) {
	text, isStderr := e.Stdout, len(e.Stderr) > 0
	if isStderr {
		text = e.Stderr
	}
	o.change(func() {
		for o.needed()+int64(len(text)) > MaxOutput {
			o.changed.Wait()
		}
		if wasStderr := len(o.turns)%2 == 1; isStderr != wasStderr {
			o.turns = append(o.turns, o.end)
		}
		for len(text) > 0 {
			n := min(len(text), MaxOutput-len(o.ring))
			if n > 0 {
				o.ring = append(o.ring, text[:n]...)
			} else {
				n = copy(o.ring[o.end%MaxOutput:], text)
			}
			text, o.end = text[n:], o.end+int64(n)
		}
		for len(o.turns) >= 2 && o.turns[1] <= o.start() {
			o.turns = o.turns[2:]
		}
	})
}

func (o *output) finish(exit Event) { o.change(func() { o.exit = &exit }) }

// state returns how much has been written, and the last event if there has been one.
func (o *output) state() (end int64, exit *Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.end, o.exit
}

// weigh returns how much is kept, and whether a reader needs any of it.
func (o *output) weigh() (size int, needed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.ring), o.needed() > 0
}

// forget frees a finished output, unless a reader needs it.
func (o *output) forget() {
	o.change(func() {
		if o.needed() == 0 {
			o.ring, o.turns = nil, nil
		}
	})
}

// attach adds a reader, in place of any other with its name. It must be detached.
func (o *output) attach(name string, offset int64) (r *reader, err error) {
	o.change(func() {
		if offset == End {
			offset = o.end
		} else if offset > o.end {
			err = fault.Conflict.Errorf("the offset %d is past the %d bytes that the process has written", offset, o.end)
			return
		}
		if r = (&reader{name: name, sends: name != "", needs: max(offset, o.start()), next: offset}); name == "" {
			r.name = NewID()
		}
		o.readers[r.name] = r
	})
	return r, err
}

// detach removes a reader: at once if it has no name to come back by.
func (o *output) detach(r *reader) {
	remove := func() {
		if o.readers[r.name] == r {
			delete(o.readers, r.name)
		}
	}
	if !r.sends {
		o.change(remove)
		return
	}
	go func() {
		for range graceTicks {
			time.Sleep(graceTick)
		}
		o.change(remove)
	}()
}

func (o *output) receive(receipt Receipt) {
	o.change(func() {
		if r := o.readers[receipt.Reader]; r != nil {
			r.needs = max(r.needs, min(receipt.Offset, r.next))
		}
	})
}

// read waits for a reader's next event, whose bytes are in the buffer. There is none if the context
// ends, or the reader has been replaced.
func (o *output) read(ctx context.Context, r *reader, buffer []byte) (e Event, ok bool) {
	defer context.AfterFunc(ctx, func() { o.change(func() {}) })()
	o.mu.Lock()
	defer o.mu.Unlock()
	if !r.sends {
		r.needs = max(r.needs, r.next)
		o.changed.Broadcast()
	}
	for ; ctx.Err() == nil && o.readers[r.name] == r; o.changed.Wait() {
		switch {
		case r.next < o.start():
			e, r.next = Event{Dropped: o.start() - r.next, Offset: o.start()}, o.start()
			return e, true
		case r.next < o.end:
			e = o.copyFrom(r.next, buffer)
			r.next = e.Offset
			return e, true
		case o.exit != nil:
			return *o.exit, true
		}
	}
	return Event{}, false
}

// copyFrom returns the bytes at an offset, as far as they are of one stream.
func (o *output) copyFrom(offset int64, buffer []byte) Event {
	until := o.end
	passed, _ := slices.BinarySearch(o.turns, offset+1)
	if passed < len(o.turns) {
		until = o.turns[passed]
	}
	n := copy(buffer[:min(int64(len(buffer)), until-offset)], o.ring[offset%MaxOutput:])
	if passed%2 == 1 {
		return Event{Stderr: buffer[:n], Offset: offset + int64(n)}
	}
	return Event{Stdout: buffer[:n], Offset: offset + int64(n)}
}
