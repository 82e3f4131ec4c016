// Package rootfs makes and unpacks the tar of a template's files.
package rootfs

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"allot.sh/allot/internal/sandbox/fault"
)

// Limits on a template's files.
const (
	MaxBytes = 32 << 30
	maxFiles = 2_000_000
)

// Write writes the folders, plain files and symbolic links beneath a folder as a tar. The folder may be
// in use: a file that goes meanwhile is left out, and one that grows is taken as far as it had come.
func Write(w io.Writer, dir string) error {
	archive := tar.NewWriter(w)
	top := cmp.Or(dir, ".") + "/." // so that a link to a folder is followed
	err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&^(fs.ModeDir|fs.ModeSymlink) == 0 {
			name, _ := filepath.Rel(top, path) // it is beneath
			err = writeEntry(archive, path, name, entry)
		}
		if errors.Is(err, fs.ErrNotExist) && path != top {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", dir, err)
	}
	return archive.Close()
}

func writeEntry(archive *tar.Writer, path, name string, entry fs.DirEntry) error {
	describe := entry.Info
	var file *os.File
	if entry.Type().IsRegular() {
		var err error
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
		describe = file.Stat
	}
	info, err := describe()
	if err != nil {
		return err
	}
	target, _ := os.Readlink(path) // empty for all but links
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name = name
	if err := archive.WriteHeader(header); err != nil || file == nil {
		return err
	}
	if _, err = io.CopyN(archive, file, header.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank meanwhile", name)
	}
	return err
}

// Extract unpacks a tar file into a new folder, and deletes it. Nothing in it can
// reach outside the folder. Devices and set-user-ID bits are left out.
func Extract(file, dir string) error {
	in, err := os.Open(file)
	if err != nil {
		return err
	}
	defer in.Close()
	if err := cmp.Or(os.Mkdir(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	if err := extract(tar.NewReader(in), root); err != nil {
		if fault.CodeOf(err) == fault.DiskFull {
			return err
		}
		return fault.Invalid.Errorf("cannot unpack the template's files: %v", err)
	}
	if root.Mkdir("tmp", 0o700) == nil {
		err = root.Chmod("tmp", 0o777|fs.ModeSticky)
	}
	return cmp.Or(err, os.Remove(file))
}

func extract(archive *tar.Reader, root *os.Root) error {
	var links []*tar.Header // in a flattened image, one may come before its file
	var size int64
	for count := 1; ; count++ {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) && count > 1 {
			break
		} else if err != nil {
			return fmt.Errorf("they are not an uncompressed tar: %w", err)
		}
		if size += min(h.Size, MaxBytes+1); size > MaxBytes || count > maxFiles {
			return fmt.Errorf("they exceed %d GiB or %d files", MaxBytes>>30, maxFiles)
		}
		if h.Name = local(h.Name); h.Name == "" {
			continue
		}
		if err := root.MkdirAll(path.Dir(h.Name), 0o755); err != nil {
			return err
		}
		if h.Typeflag == tar.TypeLink {
			links = append(links, h)
		} else if err := create(root, h, archive); err != nil {
			return err
		}
	}
	for _, h := range links {
		_ = root.Remove(h.Name)
		if err := root.Link(local(h.Linkname), h.Name); err != nil {
			return err
		}
	}
	return nil
}

func local(name string) string { return strings.TrimPrefix(path.Clean("/"+name), "/") }

func create(root *os.Root, h *tar.Header, content io.Reader) (err error) {
	switch h.Typeflag {
	case tar.TypeDir:
		err = root.MkdirAll(h.Name, 0o755)
	case tar.TypeSymlink:
		_ = root.Remove(h.Name) // a later entry replaces an earlier
		return root.Symlink(h.Linkname, h.Name)
	case tar.TypeReg, tar.TypeGNUSparse:
		_ = root.Remove(h.Name)
		var file *os.File
		if file, err = root.OpenFile(h.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_, err = io.Copy(file, content)
			err = cmp.Or(err, file.Close())
		}
	default:
		return nil
	}
	if err == nil && os.Geteuid() == 0 {
		err = root.Lchown(h.Name, h.Uid, h.Gid)
	}
	// gVisor refuses to restore over a file whose time has changed.
	return cmp.Or(err, root.Chmod(h.Name, h.FileInfo().Mode()&(fs.ModePerm|fs.ModeSticky)), root.Chtimes(h.Name, h.ModTime, h.ModTime))
}

// Copy copies a file to a new one that anyone may read and run.
func Copy(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return cmp.Or(err, out.Close())
}
