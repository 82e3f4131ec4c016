package snapshot

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"time"

	"github.com/zeebo/blake3"
	"gocloud.dev/blob"
)

// uploadTimeout bounds an upload. Garbage must be left alone for longer than this.
const uploadTimeout = 20 * time.Minute

// sum names a chunk. Each upload hashes the whole snapshot, and SHA-256 would take
// several times as long on an x86 processor that has no instructions for it.
func sum(data []byte) string {
	hash := blake3.Sum256(data)
	return base64.RawStdEncoding.EncodeToString(hash[:])
}

// Upload stores a copy, and returns its finished index. It sends no chunk that the
// template's snapshot or the parent has. Either may be nil, and must otherwise stay
// in use until the new snapshot is.
func (s *Store) Upload(ctx context.Context, c Copy, template, parent *Index) (*Index, error) {
	ctx, cancel := context.WithTimeout(ctx, uploadTimeout)
	defer cancel()
	c.Index = c.Index.clone()
	if err := c.read(ctx, Whole, func(p place, data []byte) { p.Sum = sum(data) }); err != nil {
		return nil, err
	}
	places := c.places(Whole)
	known := worthKeeping(parent, places)
	sizes := map[string]int64{}
	if parent != nil {
		maps.Copy(sizes, parent.Packs)
	}
	if template != nil {
		maps.Copy(sizes, template.Packs)
		for _, p := range (Copy{Index: template}).places(Whole) {
			known[p.Sum] = *p.Chunk
		}
	}
	key := prefix + c.Index.ID + packSuffix
	err := s.write(ctx, key, func(w *blob.Writer) error {
		f := newFiles()
		defer f.close()
		var offset int64
		var packed []byte
		for _, p := range places {
			if chunk, ok := known[p.Sum]; ok {
				*p.Chunk = chunk
				continue
			}
			data, err := f.read(p)
			if err != nil {
				return err
			}
			packed = encoder().EncodeAll(data, packed[:0])
			if _, err := w.Write(packed); err != nil {
				return err
			}
			p.Pack, p.Offset, p.Packed = c.Index.ID, offset, int64(len(packed))
			known[p.Sum], offset = *p.Chunk, offset+p.Packed
		}
		sizes[c.Index.ID] = offset
		return nil
	})
	if err == nil {
		s.uncache(key)
		for _, p := range places {
			c.Index.Packs[p.Pack] = sizes[p.Pack]
		}
		err = s.writeIndex(ctx, c.Index)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write to the snapshot store: %w", err)
	}
	return c.Index, nil
}

// worthKeeping returns the parent's chunks that are wanted again, leaving out those
// of a pack that is now mostly dead. They are sent anew, so that the pack can go.
func worthKeeping(parent *Index, wanted []place) map[string]Chunk {
	kept := map[string]Chunk{}
	if parent == nil {
		return kept
	}
	had := map[string]Chunk{}
	for _, p := range (Copy{Index: parent}).places(Whole) {
		had[p.Sum] = *p.Chunk
	}
	live := map[string]int64{}
	for _, p := range wanted {
		if chunk, ok := had[p.Sum]; ok && kept[p.Sum].Size == 0 {
			kept[p.Sum] = chunk
			live[chunk.Pack] += chunk.Packed
		}
	}
	for sum, chunk := range kept {
		if 2*live[chunk.Pack] < parent.Packs[chunk.Pack] {
			delete(kept, sum)
		}
	}
	return kept
}
