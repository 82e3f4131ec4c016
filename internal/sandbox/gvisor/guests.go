//go:build linux

package gvisor

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A restored sandbox needs the very guest program that it was booted with, which may be an earlier Allot's. So a snapshot
// has a copy of it, named after its content, and a template's root has every one that its sandboxes have brought.
const (
	guestsDir   = "/.allot-guests"
	guestPrefix = "guest-"
)

// A template of snapshot format 1 has one guest for all of its sandboxes, in its folder, and they look for it in their root.
const (
	templateGuest     = "shim"
	templateGuestPath = "/.allot-shim"
)

// placeGuests readies the root in a template's folder. What the template had at these paths goes, since it might be a link.
func (r *Runtime) placeGuests(dir string) error {
	own, inside := filepath.Join(dir, templateGuest), filepath.Join(dir, rootDir, templateGuestPath)
	if _, err := os.Stat(own); err == nil {
		if err := cmp.Or(os.Chmod(own, 0o755), os.RemoveAll(inside), os.Rename(own, inside)); err != nil {
			return err
		}
	}
	guests := filepath.Join(dir, rootDir, guestsDir)
	return cmp.Or(os.RemoveAll(guests), os.Mkdir(guests, 0o755), os.Link(r.host.Shim, filepath.Join(guests, r.guest)))
}

func (s *sandbox) guestFile() string {
	return filepath.Join(s.config.Root, rootDir, guestsDir, s.guest)
}

// keepGuest puts the sandbox's guest in its snapshot.
func (s *sandbox) keepGuest(snapshot string) error {
	if s.guest == "" {
		return nil
	}
	return os.Link(s.guestFile(), filepath.Join(snapshot, s.guest))
}

// takeGuest puts the guest of a snapshot that has been checked in the sandbox's root.
func (s *sandbox) takeGuest(snapshot string) error {
	entries, err := os.ReadDir(snapshot)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), guestPrefix) {
			continue
		}
		s.guest = entry.Name()
		brought := filepath.Join(snapshot, s.guest)
		if err := cmp.Or(os.Chmod(brought, 0o755), os.Link(brought, s.guestFile())); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return err
}
