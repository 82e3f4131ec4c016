//go:build linux

package gvisor

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/machine"
)

// archiveFile has the files of a sandbox that keeps them in memory, as those of snapshot format 1 do.
// runsc can only write them as a tar, which leaves out /tmp.
const archiveFile = machine.FilesPrefix + "tar"

var errNoArchive = errors.New("cannot copy the sandbox's files out of its memory")

func (s *sandbox) archiveFiles(ctx context.Context, snapshot string) error {
	file, err := os.Create(filepath.Join(snapshot, archiveFile))
	if err != nil {
		return err
	}
	out := tar.NewWriter(file)
	changed := s.command(ctx, "tar", "rootfs-upper", "--file", "/proc/self/fd/3")
	temporary := s.command(ctx, "exec", "--pass-fd=3:3")
	temporary.Args = append(temporary.Args, path.Join(guestsDir, s.runtime.guest), guest.TempCommand)
	err = cmp.Or(s.copyEntries(out, changed, "."), s.copyEntries(out, temporary, "tmp"), out.Close(), file.Close())
	if err != nil {
		return errors.Join(fmt.Errorf("%w: %w", errNoArchive, err), os.Remove(file.Name()))
	}
	return nil
}

// copyEntries copies the tar that a command writes to its descriptor 3, and puts its entries beneath a folder.
func (s *sandbox) copyEntries(out *tar.Writer, cmd *exec.Cmd, folder string) error {
	from, to, err := os.Pipe()
	if err != nil {
		return err
	}
	var output bytes.Buffer
	cmd.ExtraFiles, cmd.Stderr = []*os.File{to}, &output
	if err := cmp.Or(cmd.Start(), to.Close()); err != nil {
		from.Close()
		return err
	}
	// Only files with holes can be larger than the memory that holds them.
	err = moveEntries(out, tar.NewReader(io.LimitReader(from, 2*s.config.Memory)), folder)
	from.Close()
	exit := cmd.Wait()
	return cmp.Or(err, failure("archive", output.Bytes(), exit))
}

func moveEntries(out *tar.Writer, in *tar.Reader, folder string) error {
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if folder != "." { // runsc wants names as it writes them
			header.Name = "./" + path.Join(folder, header.Name)
			if header.Typeflag == tar.TypeDir {
				header.Name += "/"
			}
			header.Format = tar.FormatPAX
		}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, in); err != nil {
			return err
		}
	}
}
