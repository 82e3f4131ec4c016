package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	"gocloud.dev/gcerrors"

	"allot.sh/allot/internal/sandbox/fault"
)

const (
	prefix      = "v1/"
	indexSuffix = ".index"
	packSuffix  = ".pack"
)

// Neither constructor fails with these options.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(maxChunk))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(1<<30))
		return d
	})
)

// Store holds snapshots.
type Store struct {
	bucket *blob.Bucket
	dir    string // set if the bucket is a folder
}

// Open opens a folder, which it creates if need be, or s3://BUCKET/PREFIX.
func Open(ctx context.Context, location string) (*Store, error) {
	s := &Store{}
	var err error
	switch {
	case strings.HasPrefix(location, "s3://"):
		s.bucket, err = openS3(ctx, location)
	case strings.Contains(location, "://"):
		err = fmt.Errorf("it must be a folder or begin with s3://")
	default:
		s.dir = location
		s.bucket, err = fileblob.OpenBucket(location, &fileblob.Options{
			CreateDir: true, DirFileMode: 0o700, NoTempDir: true, Metadata: fileblob.MetadataDontWrite,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the snapshot store: %w", err)
	}
	return s, nil
}

// Close releases the store.
func (s *Store) Close() { _ = s.bucket.Close() }

// write makes an object, durably, or none if fill fails.
func (s *Store) write(ctx context.Context, key string, fill func(*blob.Writer) error) error {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	w, err := s.bucket.NewWriter(ctx, key, &blob.WriterOptions{ContentType: "application/octet-stream", BufferSize: 8 << 20})
	if err != nil {
		return err
	}
	if err = fill(w); err != nil {
		abort()
	}
	if err := cmp.Or(err, w.Close()); err != nil || s.dir == "" {
		return err
	}
	// The folder driver syncs nothing.
	for ; ; key = filepath.Dir(key) {
		if err := syncPath(filepath.Join(s.dir, key)); err != nil || key == "." {
			return err
		}
	}
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// uncache keeps a pack that has been dealt with from filling the machine's memory.
func (s *Store) uncache(key string) {
	if s.dir != "" {
		Uncache(filepath.Join(s.dir, key))
	}
}

func (s *Store) writeIndex(ctx context.Context, index *Index) error {
	text, err := json.Marshal(index)
	if err != nil {
		return err
	}
	return s.write(ctx, prefix+index.ID+indexSuffix, func(w *blob.Writer) error {
		_, err := w.Write(encoder().EncodeAll(text, nil)) // the frame has a checksum
		return err
	})
}

// ReadIndex returns the index of a snapshot.
func (s *Store) ReadIndex(ctx context.Context, id string) (*Index, error) {
	packed, err := s.bucket.ReadAll(ctx, prefix+id+indexSuffix)
	if err != nil {
		return nil, readError(id, err)
	}
	text, err := decoder().DecodeAll(packed, nil)
	if err != nil {
		return nil, damaged(id, "its index: %v", err)
	}
	return parseIndex(id, text)
}

func parseIndex(id string, text []byte) (*Index, error) {
	index := &Index{}
	if err := json.Unmarshal(text, index); err != nil {
		return nil, damaged(id, "its index: %v", err)
	}
	if index.Version < 1 || index.Version > formatVersion {
		return nil, fmt.Errorf("snapshot %s has format %d, and this Allot reads up to %d", id, index.Version, formatVersion)
	}
	if index.ID != id {
		return nil, damaged(id, "its index is that of %.80q", index.ID)
	}
	for _, file := range index.Files {
		if !filepath.IsLocal(file.Name) || file.Name != filepath.Base(file.Name) {
			return nil, damaged(id, "its index names the file %.80q", file.Name)
		}
		for _, c := range file.Chunks {
			if c.Size <= 0 || c.Size > maxChunk || c.Packed <= 0 || c.Packed > 2*maxChunk || c.Offset < 0 {
				return nil, damaged(id, "its index has a chunk of an impossible size")
			}
		}
	}
	return index, nil
}

func damaged(id, format string, args ...any) error {
	return fault.Damaged.Errorf("snapshot %s is damaged: %s", id, fmt.Sprintf(format, args...))
}

func readError(id string, err error) error {
	if gcerrors.Code(err) == gcerrors.NotFound {
		return damaged(id, "a part of it is missing: %v", err)
	}
	return fault.Unavailable.Errorf("cannot read the snapshot store: %v", err)
}
