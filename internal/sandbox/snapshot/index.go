// Package snapshot keeps folders of files in a blob store, so that only what changed travels.
//
// A file is cut into chunks, each known by its BLAKE3 hash. The chunks that a snapshot
// is the first to have go into one object, its pack; its index lists every chunk
// and the pack that holds it:
//
//	v1/TEMPLATE/SNAPSHOT.index
//	v1/TEMPLATE/SNAPSHOT.pack
//
// No object is ever rewritten, and only a snapshot's descendants refer to its pack.
// That is what lets garbage be collected without a lock.
package snapshot

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/machine"
)

// Cuts fall between pages, where the content says so. Pages that come or go then
// move no cut but their neighbours, and chunks are about 128 KiB on average.
const (
	page     = 4096
	minChunk = 8 * page
	maxChunk = 128 * page
	cutOdds  = 24
)

// formatVersion 2 added Origin, and files that are not memory. An index of version 1 reads as one without them.
const formatVersion = 2

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Index describes a snapshot.
type Index struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Origin
	Files []File `json:"files"`
	// Packs has the size of each pack that a chunk lies in.
	Packs map[string]int64 `json:"packs"`
}

// Origin describes the machine that a snapshot was made of.
type Origin struct {
	// Disk is its machine.Config.Disk, which a machine that restores it must have too.
	Disk int64 `json:"disk,omitempty"`
	// Guest is its guest.Version.
	Guest int `json:"guest,omitempty"`
}

// Part selects files of a snapshot.
type Part func(File) bool

// Files is what a boot with the snapshot's files needs.
func Files(f File) bool { return strings.HasPrefix(f.Name, machine.FilesPrefix) }

// Memory is what a restore needs.
func Memory(f File) bool { return !Files(f) }

// Whole is all of a snapshot.
func Whole(File) bool { return true }

// Has reports whether the snapshot has a part.
func (x *Index) Has(part Part) bool { return slices.ContainsFunc(x.Files, part) }

// Size returns the bytes in a part.
func (x *Index) Size(part Part) (size int64) {
	for _, p := range (Copy{Index: x}).places(part) {
		size += int64(p.Size)
	}
	return size
}

// File is a file of a snapshot.
type File struct {
	Name   string  `json:"name"`
	Chunks []Chunk `json:"chunks"`
}

// Chunk is a part of a file. Its last four fields are known once it has been uploaded.
type Chunk struct {
	Size int `json:"size"`
	// CRC checks local copies, which lie on the path of a wake-up, at several times the speed of Sum.
	CRC    uint32 `json:"crc"`
	Sum    string `json:"sum"`
	Pack   string `json:"pack"`
	Offset int64  `json:"offset"`
	Packed int64  `json:"packed"`
}

// Copy is a snapshot on a local disk. One that was fetched has only the part that was asked for.
type Copy struct {
	Dir   string
	Index *Index
}

// Scan cuts the files in a folder into chunks.
func Scan(id, dir string) (Copy, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return Copy{}, err
	}
	index := &Index{Version: formatVersion, ID: id}
	for _, entry := range entries {
		chunks, err := cut(filepath.Join(dir, entry.Name()))
		if err != nil {
			return Copy{}, err
		}
		index.Files = append(index.Files, File{entry.Name(), chunks})
	}
	return Copy{dir, index}, nil
}

func cut(path string) ([]Chunk, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var chunks []Chunk
	var open Chunk
	buffer := make([]byte, maxChunk)
	for offset := int64(0); err == nil; offset += maxChunk {
		var n int
		n, err = file.ReadAt(buffer, offset)
		for p := range slices.Chunk(buffer[:n], page) {
			open.Size, open.CRC = open.Size+len(p), crc32.Update(open.CRC, castagnoli, p)
			if open.Size == maxChunk || open.Size >= minChunk && crc32.Checksum(p, castagnoli)%cutOdds == 0 {
				chunks, open = append(chunks, open), Chunk{}
			}
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	if open.Size > 0 {
		chunks = append(chunks, open)
	}
	return chunks, nil
}

// Verify reads a part of the copy, and fails if it is not what was scanned or fetched.
func (c Copy) Verify(ctx context.Context, part Part) error {
	return c.read(ctx, part, func(place, []byte) {})
}

// place is a chunk and where it lies in a local file.
type place struct {
	*Chunk
	path string
	at   int64
}

func (c Copy) places(part Part) []place {
	var places []place
	for _, file := range c.Index.Files {
		if !part(file) {
			continue
		}
		path, at := filepath.Join(c.Dir, file.Name), int64(0)
		for i := range file.Chunks {
			places = append(places, place{&file.Chunks[i], path, at})
			at += int64(file.Chunks[i].Size)
		}
	}
	return places
}

// read checks every chunk of a part and passes it to visit, on all processors.
func (c Copy) read(ctx context.Context, part Part, visit func(place, []byte)) error {
	return spread(ctx, c.places(part), func(f *files, p place) error {
		data, err := f.read(p)
		if err == nil {
			visit(p, data)
		}
		return err
	})
}

// spread gives each processor a run of the places.
func spread(ctx context.Context, places []place, do func(*files, place) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for run := range slices.Chunk(places, len(places)/runtime.GOMAXPROCS(0)+1) {
		group.Go(func() error {
			f := newFiles()
			defer f.close()
			for _, p := range run {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := do(f, p); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// files reads chunks for one goroutine, opening each file once.
type files struct {
	open   map[string]*os.File
	buffer []byte
}

func newFiles() *files { return &files{map[string]*os.File{}, make([]byte, maxChunk)} }

// read returns a chunk, checked, that is valid until the next call.
func (f *files) read(p place) ([]byte, error) {
	if f.open[p.path] == nil {
		file, err := os.Open(p.path)
		if err != nil {
			return nil, fault.Damaged.Errorf("the local snapshot is damaged: %v", err)
		}
		f.open[p.path] = file
	}
	data := f.buffer[:p.Size]
	if _, err := f.open[p.path].ReadAt(data, p.at); err != nil || crc32.Checksum(data, castagnoli) != p.CRC {
		return nil, fault.Damaged.Errorf("the local snapshot is damaged: %s fails its checksum at byte %d", filepath.Base(p.path), p.at)
	}
	return data, nil
}

func (f *files) close() {
	for _, file := range f.open {
		file.Close()
	}
}

func (x *Index) clone() *Index {
	clone := &Index{Version: x.Version, ID: x.ID, Origin: x.Origin, Packs: map[string]int64{}}
	for _, file := range x.Files {
		clone.Files = append(clone.Files, File{file.Name, slices.Clone(file.Chunks)})
	}
	return clone
}
