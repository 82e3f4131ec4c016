package mirror

import "sync"

// Inbox carries work to the one goroutine that owns a Mirror: its loop. Posting
// never blocks, and a burst is taken in at once.
type Inbox struct {
	mu    sync.Mutex
	work  []func()
	ready chan struct{}
}

// NewInbox returns an empty Inbox.
func NewInbox() *Inbox { return &Inbox{ready: make(chan struct{}, 1)} }

// Post has the loop run a function.
func (in *Inbox) Post(apply func()) {
	in.mu.Lock()
	in.work = append(in.work, apply)
	in.mu.Unlock()
	select {
	case in.ready <- struct{}{}:
	default:
	}
}

// Ready yields when there may be work.
func (in *Inbox) Ready() <-chan struct{} { return in.ready }

// Drain runs the work that has been posted, and reports whether there was any.
func (in *Inbox) Drain() bool {
	in.mu.Lock()
	work := in.work
	in.work = nil
	in.mu.Unlock()
	for _, apply := range work {
		apply()
	}
	return len(work) > 0
}
