//go:build linux

package gvisor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"allot.sh/allot/internal/sandbox/machine"
)

// filesDir, in a cell's folder or for a moment in a snapshot's, has a checkpoint of files as runsc names them.
const filesDir = "files"

// Overlay returns the flag that keeps up to so many bytes of a sandbox's files in a folder or, for zero, in its memory.
func Overlay(dir string, disk int64) string {
	if disk == 0 {
		return "--overlay2=root:memory"
	}
	return fmt.Sprintf("--overlay2=root:dir=%s,size=%d", dir, disk)
}

// saveFiles writes the files in a form that, unlike memory, other builds of runsc read, on any processor.
// Their pages are those of the memory's image, so the store keeps most of them once.
func (s *sandbox) saveFiles(ctx context.Context, snapshot string) error {
	if s.config.Disk == 0 {
		return s.archiveFiles(ctx, snapshot)
	}
	dir := filepath.Join(snapshot, filesDir)
	if err := s.run(ctx, "fscheckpoint", "--leave-running", "--image-path", dir); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = cmp.Or(err, os.Rename(filepath.Join(dir, entry.Name()), filepath.Join(snapshot, machine.FilesPrefix+entry.Name())))
	}
	return cmp.Or(err, os.Remove(dir))
}

// firstFiles returns what has `runsc create` begin with the files of Config.Files.
func (s *sandbox) firstFiles() (flags []string, annotations map[string]string, err error) {
	snapshot := s.config.Files
	if snapshot == "" {
		return nil, nil, nil
	}
	archive := filepath.Join(snapshot, archiveFile)
	if _, err := os.Stat(archive); err == nil {
		return nil, map[string]string{"dev.gvisor.tar.rootfs.upper": archive}, nil
	}
	dir := filepath.Join(s.Dir, filesDir)
	entries, err := os.ReadDir(snapshot)
	err = cmp.Or(err, os.Mkdir(dir, 0o700))
	for _, entry := range entries {
		if name, wanted := strings.CutPrefix(entry.Name(), machine.FilesPrefix); wanted {
			err = cmp.Or(err, os.Symlink(filepath.Join(snapshot, entry.Name()), filepath.Join(dir, name)))
		}
	}
	return []string{"--fs-restore-image-path", dir}, nil, err
}
