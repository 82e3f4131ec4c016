package snapshot

import (
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
)

// Collector deletes the objects that no snapshot in use needs. It deletes only what
// was garbage in every round for a grace period, which protects uploads and fetches
// under way without trusting the store's clock. Several may run at once.
type Collector struct {
	Store *Store
	Grace time.Duration

	since map[string]time.Time // of each object that was garbage in the last round
	packs map[string][]string  // of each snapshot that was in use, so that an index is read once
}

// Collect runs one round, given every snapshot in use, and returns how many objects it deleted.
func (c *Collector) Collect(ctx context.Context, inUse []string, now time.Time) (deleted int, err error) {
	needed, spared := map[string]bool{}, map[string]bool{}
	packs := map[string][]string{}
	var failures []error
	for _, id := range inUse {
		if packs[id] = c.packs[id]; packs[id] == nil {
			index, err := c.Store.ReadIndex(ctx, id)
			if err != nil {
				// It may need any pack of its template, but of no other.
				spared[path.Dir(prefix+id)], failures = true, append(failures, err)
				continue
			}
			packs[id] = slices.Collect(maps.Keys(index.Packs))
		}
		needed[prefix+id+indexSuffix] = true
		for _, pack := range packs[id] {
			needed[prefix+pack+packSuffix] = true
		}
	}
	before := c.since
	c.packs, c.since = packs, map[string]time.Time{}
	for objects := c.Store.bucket.List(&blob.ListOptions{Prefix: prefix}); ; {
		object, err := objects.Next(ctx)
		if errors.Is(err, io.EOF) {
			return deleted, errors.Join(failures...)
		} else if err != nil {
			return deleted, err
		}
		key := object.Key
		// A suffix may be followed by that of a write that was cut short.
		if ours := strings.Contains(key, indexSuffix) || strings.Contains(key, packSuffix); !ours || needed[key] || spared[path.Dir(key)] {
			continue
		}
		since, seen := before[key]
		if !seen {
			since = now
		}
		if now.Sub(since) < c.Grace {
			c.since[key] = since
		} else if err := c.Store.bucket.Delete(ctx, key); err == nil {
			deleted++
		} else if gcerrors.Code(err) != gcerrors.NotFound {
			failures = append(failures, err)
		}
	}
}
