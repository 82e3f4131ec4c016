package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	parallelReads = 8
	// One request to the store covers up to maxRead bytes, and skips holes of up to maxHole.
	maxRead = 16 << 20
	maxHole = 256 << 10
)

// Fetch makes a copy of a part of a snapshot in a new folder, and checks every byte of it.
// Chunks that the seed has, if it is not the zero Copy, are taken from there.
func (s *Store) Fetch(ctx context.Context, id string, part Part, dir string, seed Copy) (_ Copy, err error) {
	index, err := s.ReadIndex(ctx, id)
	if err != nil {
		return Copy{}, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return Copy{}, err
	}
	out := map[string]*os.File{}
	defer func() {
		for _, file := range out {
			err = cmp.Or(err, file.Close())
		}
		if err != nil {
			_ = os.RemoveAll(dir)
		}
	}()
	for _, f := range index.Files {
		if !part(f) {
			continue
		}
		file, err := os.Create(filepath.Join(dir, f.Name))
		if err != nil {
			return Copy{}, err
		}
		out[file.Name()] = file
	}
	put := func(p place, data []byte) error {
		_, err := out[p.path].WriteAt(data, p.at)
		return err
	}
	c := Copy{dir, index}
	missing, err := fromSeed(ctx, c.places(part), seed, put)
	if err != nil {
		return Copy{}, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for _, run := range runs(missing) {
		group.Go(func() error { return s.readRun(ctx, id, run, put) })
	}
	return c, group.Wait()
}

// fromSeed copies what it can, and returns the rest. A damaged seed is only a slow one.
func fromSeed(ctx context.Context, places []place, seed Copy, put func(place, []byte) error) (missing []place, err error) {
	if seed.Index == nil {
		return places, nil
	}
	seeds := map[string]place{}
	for _, p := range seed.places(Memory) {
		seeds[p.Sum] = p
	}
	var mu sync.Mutex
	err = spread(ctx, places, func(f *files, p place) error {
		if from, ok := seeds[p.Sum]; ok {
			if data, err := f.read(from); err == nil {
				return put(p, data)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		missing = append(missing, p)
		return nil
	})
	return missing, err
}

// runs groups chunks that lie near each other in one pack.
func runs(places []place) (runs [][]place) {
	slices.SortFunc(places, func(a, b place) int { return cmp.Or(cmp.Compare(a.Pack, b.Pack), cmp.Compare(a.Offset, b.Offset)) })
	start := 0
	for i, p := range places {
		if i+1 < len(places) {
			if next := places[i+1]; next.Pack == p.Pack && next.Offset-p.Offset-p.Packed <= maxHole && next.Offset-places[start].Offset <= maxRead {
				continue
			}
		}
		runs, start = append(runs, places[start:i+1]), i+1
	}
	return runs
}

func (s *Store) readRun(ctx context.Context, id string, run []place, put func(place, []byte) error) error {
	first, last := run[0], run[len(run)-1]
	key := prefix + first.Pack + packSuffix
	r, err := s.bucket.NewRangeReader(ctx, key, first.Offset, last.Offset+last.Packed-first.Offset, nil)
	if err != nil {
		return readError(id, err)
	}
	defer s.uncache(key)
	defer func() { _ = r.Close() }()
	if r.Size() < last.Offset+last.Packed {
		return damaged(id, "the pack of %s is cut short", first.Pack)
	}
	var packed, data []byte
	at := first.Offset
	for i, p := range run {
		if i == 0 || p.Sum != run[i-1].Sum { // a file may hold one chunk many times
			packed = slices.Grow(packed[:0], int(p.Packed))[:p.Packed]
			_, skipErr := io.CopyN(io.Discard, r, p.Offset-at)
			_, readErr := io.ReadFull(r, packed)
			if err := errors.Join(skipErr, readErr); err != nil {
				return readError(id, err)
			}
			at = p.Offset + p.Packed
			if data, err = decoder().DecodeAll(packed, data[:0]); err != nil || len(data) != p.Size || sum(data) != p.Sum {
				return damaged(id, "the chunk at byte %d of the pack of %s fails its checksum", p.Offset, p.Pack)
			}
		}
		if err := put(p, data); err != nil {
			return err
		}
	}
	return nil
}
