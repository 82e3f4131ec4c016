package rootfs

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

// Graft copies the entries of a tar into a folder of another. It leaves out those in the folder skip, if one is given.
func Graft(to *tar.Writer, from io.Reader, folder, skip string) error {
	archive, skip := tar.NewReader(from), local(skip)
	for count := 0; ; count++ {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) && count > 0 {
			// A reader may tell only at its end that what it gave was wrong.
			_, err = io.Copy(io.Discard, from)
			return err
		} else if err != nil {
			return fmt.Errorf("they are not an uncompressed tar: %w", err)
		}
		name := local(h.Name)
		if name == "" || h.Typeflag == tar.TypeXGlobalHeader || skip != "" && strings.HasPrefix(name+"/", skip+"/") {
			continue
		}
		// Only what Extract uses, so that the old name survives in no extension.
		moved := tar.Header{
			Typeflag: h.Typeflag, Name: local(path.Join(folder, name)), Linkname: h.Linkname,
			Size: h.Size, Mode: h.Mode, Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime,
		}
		switch h.Typeflag {
		case tar.TypeLink:
			moved.Linkname = local(path.Join(folder, local(h.Linkname)))
		case tar.TypeGNUSparse:
			moved.Typeflag = tar.TypeReg
		}
		if err := to.WriteHeader(&moved); err != nil {
			return err
		}
		if _, err := io.Copy(to, archive); err != nil {
			return err
		}
	}
}
