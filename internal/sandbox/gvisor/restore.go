//go:build linux

package gvisor

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"syscall"
)

// In a cell's folder.
const (
	gateFile = "gate"
	imageDir = "image"
)

// pageList is the file of a snapshot without which runsc can load no memory.
const pageList = "pages_meta.img"

// prepareRestore starts the command that will restore, since so large a program is slow to load. It
// waits, in opening its log, until that pipe has a reader. By then its image folder is there.
func (s *sandbox) prepareRestore(ctx context.Context) error {
	gate := filepath.Join(s.Dir, gateFile)
	// In the background, pages are read as the sandbox first touches them.
	cmd := s.command(ctx, "--log", gate, "restore", "--detach", "--background", "--image-path", filepath.Join(s.Dir, imageDir), "--bundle", s.Dir)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := syscall.Mkfifo(gate, 0o600); err != nil {
		return err
	}
	if err := s.Beside(cmd); err != nil {
		return err
	}
	go func() {
		err := cmd.Wait()
		s.restored <- failure("restore", output.Bytes(), err)
	}()
	return nil
}

// restore has runsc set up its kernel while the snapshot is checked, and only then gives it the page list, through a pipe.
func (s *sandbox) restore(ctx context.Context, dir string, check func() error) error {
	list, err := os.ReadFile(filepath.Join(dir, pageList))
	if err != nil {
		return cmp.Or(check(), err)
	}
	pipe, err := linkImage(dir, filepath.Join(s.Dir, imageDir))
	if err != nil {
		return cmp.Or(check(), err)
	}
	defer pipe.Close()
	gate, err := os.OpenFile(filepath.Join(s.Dir, gateFile), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer gate.Close()
	if err := check(); err != nil {
		return err
	}
	if err := s.takeGuest(dir); err != nil {
		return err
	}
	go func() { _, _ = pipe.Write(list) }() // if runsc does not read it, runsc says why
	select {
	case err := <-s.restored:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// linkImage makes a folder of links to a snapshot's files, with an empty pipe in place of the page list.
func linkImage(snapshot, image string) (pipe *os.File, err error) {
	entries, err := os.ReadDir(snapshot)
	if err := cmp.Or(err, os.Mkdir(image, 0o700), syscall.Mkfifo(filepath.Join(image, pageList), 0o600)); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != pageList {
			if err := os.Symlink(filepath.Join(snapshot, name), filepath.Join(image, name)); err != nil {
				return nil, err
			}
		}
	}
	return os.OpenFile(filepath.Join(image, pageList), os.O_RDWR, 0)
}
