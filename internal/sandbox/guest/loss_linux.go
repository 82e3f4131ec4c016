package guest

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"allot.sh/allot/internal/sandbox/fault"
)

// maxLosses is how many causes are kept. The first tell most, since they often bring on the rest.
const maxLosses = 3

// losses queues what the sandbox has lost, until the worker asks.
type losses struct {
	mu      sync.Mutex
	causes  []string
	dropped int
	added   chan struct{} // closed by the next add
}

func (l *losses) add(cause string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.causes) < maxLosses {
		l.causes = append(l.causes, cause)
	} else {
		l.dropped++
	}
	if l.added != nil {
		close(l.added)
		l.added = nil
	}
}

// take empties the queue. If it was empty, the channel is closed when it no longer is.
func (l *losses) take() (cause string, added <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cause = strings.Join(l.causes, "; then "); l.dropped > 0 {
		cause += fmt.Sprintf("; then %d more", l.dropped)
	}
	l.causes, l.dropped = nil, 0
	if l.added == nil {
		l.added = make(chan struct{})
	}
	return cause, l.added
}

func (l *losses) serve(w http.ResponseWriter, r *http.Request) error {
	_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a caller that leaves
	for r.Context().Err() == nil {
		cause, added := l.take()
		if cause != "" || r.URL.Query().Get("wait") != "true" {
			fault.WriteJSON(w, http.StatusOK, Loss{cause})
			if err := http.NewResponseController(w).Flush(); err != nil && cause != "" {
				l.add(cause) // a suspension has cut the connection
			}
			return nil
		}
		select {
		case <-added:
		case <-r.Context().Done():
		}
	}
	return r.Context().Err()
}
