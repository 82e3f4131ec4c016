// Package heap tunes the garbage collector to how a command lives. It affects the whole process. GOGC overrides its percentages.
package heap

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	lookEvery = 2 * time.Second
	// A process that allocates less than this between two looks is idle.
	idleBytes = 1 << 20
	// How far the heap may outgrow what is live, in percent.
	leanPercent, briefPercent = 50, 400
)

// KeepLean keeps a server's heap small until the context ends. It gives a burst's garbage back
// to the system once the burst is over, which the runtime would not do while the process is idle.
func KeepLean(ctx context.Context) {
	setPercent(leanPercent)
	var b bursts
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lookEvery):
		}
		if metrics.Read(samples); b.ended(samples[0].Value.Uint64(), samples[1].Value.Uint64()) {
			debug.FreeOSMemory()
		}
	}
}

// bursts holds how many bytes had ever been allocated at the last look, and at the last release.
type bursts struct{ looked, released uint64 }

// ended reports whether the process is idle, and has allocated enough to be worth a collection.
func (b *bursts) ended(allocated, live uint64) bool {
	idle := allocated-b.looked < idleBytes
	if b.looked = allocated; !idle || allocated-b.released < live/4 {
		return false
	}
	b.released = allocated
	return true
}

// Brief spends memory to save time, in a command that reads much and then exits.
func Brief() { setPercent(briefPercent) }

func setPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}
