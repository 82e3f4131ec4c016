package worker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"time"

	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/machine"
)

const (
	greetTimeout = time.Minute
	// The worker remembers the generators of so many snapshots, unless a guest takes more than maxGeneratorsText to list them.
	maxSearched       = 256
	maxGeneratorsText = 64 << 10
)

// greet tells a guest what its snapshot cannot know. Only the first copy of a snapshot has to search its memory for random generators.
func (w *worker) greet(ctx context.Context, n *run, name string, own bool) error {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	greeting := guest.Greeting{Name: name, Time: time.Now(), Entropy: []byte(rand.Text()), Own: own}
	if known, searched := w.generators.Get(n.memory); searched {
		greeting.Generators = known.(*guest.Generators)
	}
	answer, err := n.ask(ctx, machine.GuestPort, "/greet", greeting)
	var found guest.Generators
	if n.memory != "" && len(answer) <= maxGeneratorsText && json.Unmarshal(answer, &found) == nil {
		w.generators.Add(n.memory, &found)
	}
	return err
}
