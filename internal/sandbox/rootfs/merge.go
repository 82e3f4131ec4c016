package rootfs

import (
	"archive/tar"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A file is written under a temporary name, and then renamed. The name begins with one of these.
const (
	NewDraft  = ".allot-new-"
	NextDraft = ".allot-next-" // it replaces a file
)

// IsDraft reports whether a file's name is a temporary one.
func IsDraft(name string) bool {
	return strings.HasPrefix(name, NewDraft) || strings.HasPrefix(name, NextDraft)
}

// Owner is who gets the files that Merge makes.
type Owner struct{ UID, GID int }

// merger unpacks one tar.
type merger struct {
	root  *os.Root
	owner *Owner
	// folders get their modes last, since those may forbid writing.
	folders []*tar.Header
}

// Merge unpacks a tar that is not trusted into a folder, which it makes if need be. It writes nothing outside the
// folder, whatever links it meets. Files replace those that exist, each whole or not at all, while folders that exist
// stay as they are. Devices, owners and set-user-ID bits are left out.
func Merge(from io.Reader, dir string, owner *Owner) error {
	err := os.Mkdir(dir, 0o755)
	isNew := err == nil
	if !isNew && !errors.Is(err, fs.ErrExist) {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	m := &merger{root: root, owner: owner}
	if isNew {
		err = m.own(".")
	}
	if err = cmp.Or(err, m.unpack(tar.NewReader(from), isNew)); err != nil {
		return err
	}
	for _, h := range slices.Backward(m.folders) {
		err = cmp.Or(err, root.Chtimes(h.Name, h.ModTime, h.ModTime), root.Chmod(h.Name, modeOf(h)))
	}
	return err
}

func modeOf(h *tar.Header) fs.FileMode { return h.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky) }

func (m *merger) unpack(archive *tar.Reader, rootIsNew bool) error {
	var size int64
	for count := 1; ; count++ {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("cannot read the tar, which must be whole and uncompressed: %w", err)
		}
		if size += min(h.Size, MaxBytes+1); size > MaxBytes || count > maxFiles {
			return fmt.Errorf("the folder exceeds %d GiB or %d files", MaxBytes>>30, maxFiles)
		}
		switch h.Name = filepath.Clean(h.Name); {
		case !filepath.IsLocal(h.Name):
			return fmt.Errorf("%.200q is outside the folder", h.Name)
		case h.Name != ".":
			if err := m.add(h, archive); err != nil {
				return fmt.Errorf("unpack %.200q: %w", h.Name, err)
			}
		case rootIsNew && h.Typeflag == tar.TypeDir:
			m.keepFolder(h)
		}
	}
}

func (m *merger) keepFolder(h *tar.Header) {
	m.folders = append(m.folders, &tar.Header{Name: h.Name, Mode: h.Mode, ModTime: h.ModTime}) // the rest may be large
}

func (m *merger) own(name string) error {
	if m.owner == nil {
		return nil
	}
	return m.root.Lchown(name, m.owner.UID, m.owner.GID)
}

// makeFolder makes a folder and those above it, and reports whether it had to.
func (m *merger) makeFolder(name string) (made bool, err error) {
	if info, err := m.root.Stat(name); err == nil && !info.IsDir() {
		return false, fmt.Errorf("%.200q is not a folder", name)
	} else if !errors.Is(err, fs.ErrNotExist) || name == "." {
		return false, err
	}
	if _, err = m.makeFolder(filepath.Dir(name)); err == nil {
		err = m.root.Mkdir(name, 0o755)
	}
	if err != nil {
		return false, err
	}
	return true, m.own(name)
}

func (m *merger) add(h *tar.Header, content io.Reader) error {
	switch h.Typeflag {
	case tar.TypeDir:
		made, err := m.makeFolder(h.Name)
		if made {
			m.keepFolder(h)
		}
		return err
	case tar.TypeSymlink:
		return m.replace(h.Name, func(draft string) error { return m.root.Symlink(h.Linkname, draft) })
	case tar.TypeLink:
		return m.replace(h.Name, func(draft string) error { return m.root.Link(h.Linkname, draft) })
	case tar.TypeReg, tar.TypeGNUSparse:
		return m.replace(h.Name, func(draft string) error { return m.write(draft, h, content) })
	}
	return nil
}

func (m *merger) replace(name string, create func(draft string) error) error {
	if _, err := m.makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	prefix := NewDraft
	if _, err := m.root.Lstat(name); err == nil {
		prefix = NextDraft
	}
	draft := filepath.Join(filepath.Dir(name), prefix+rand.Text())
	defer func() { _ = m.root.Remove(draft) }()
	if err := cmp.Or(create(draft), m.own(draft)); err != nil {
		return err
	}
	return m.root.Rename(draft, name)
}

func (m *merger) write(name string, h *tar.Header, content io.Reader) error {
	file, err := m.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Chmod(modeOf(h)), file.Close(), m.root.Chtimes(name, h.ModTime, h.ModTime))
}
