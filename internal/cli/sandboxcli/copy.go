package sandboxcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/rootfs"
)

func newCopyCommand() *cobra.Command {
	split := func(arg string) (name, file string, inside bool) {
		name, file, inside = strings.Cut(arg, ":")
		return name, cmp.Or(file, "."), inside && sandbox.CheckName("", name) == nil
	}
	var user string
	cmd := &cobra.Command{
		Use: "cp FROM TO", Short: "Copy a file or a folder into or out of a sandbox", Args: cobra.ExactArgs(2),
		Example: "  allot sandbox cp task.py ada:/work/\n  allot sandbox cp project/. ada:/work\n  allot sandbox cp ada:/work/result.json -",
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, args []string) error {
			source, from, out := split(args[0])
			name, to, in := split(args[1])
			if in == out {
				return errors.New("exactly one of the two must be NAME:PATH")
			} else if out {
				name = source
			}
			g := chosenGuest(cmd, c, name)
			if g.User = user; in {
				return copyIntoSandbox(cmd, g, args[0], to)
			}
			return copyOutOfSandbox(cmd, g, from, args[1])
		}),
	}
	cmd.Flags().StringVar(&user, "user", "", "USER[:GROUP], who owns the copy in the sandbox, if not the template's")
	addContainerFlag(cmd)
	return cmd
}

// nameInFolder is what a copy is called in the folder that it goes into. For "." that is the folder itself.
func nameInFolder(from string) string {
	if name := path.Base(from); name != ".." && name != "/" && name != "~" {
		return name
	}
	return "."
}

func isFolder(e guest.Entry) bool { return e.Type == guest.Folder || e.TargetType == guest.Folder }

// lookUp returns an empty entry where there is no file, or the guest is too old to tell.
func lookUp(ctx context.Context, g client.Guest, path string) (guest.Entry, error) {
	e, err := g.Stat(ctx, path)
	if code := fault.CodeOf(err); code == fault.NotFound || code == fault.Unimplemented {
		return guest.Entry{}, nil
	}
	return e, err
}

func copyIntoSandbox(cmd *cobra.Command, g client.Guest, from, to string) error {
	if from == "-" {
		return g.WriteFile(cmd.Context(), to, nil, cmd.InOrStdin())
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	info, statErr := file.Stat()
	there, err := lookUp(cmd.Context(), g, to)
	if err := cmp.Or(statErr, err); err != nil {
		return err
	}
	if strings.HasSuffix(to, "/") || isFolder(there) {
		to = path.Join(to, nameInFolder(from))
	}
	switch {
	case info.IsDir():
		return copyFolderIn(cmd.Context(), g, from, to)
	case info.Mode().IsRegular():
		return g.WriteFile(cmd.Context(), to, new(info.Mode()), file)
	}
	return g.WriteFile(cmd.Context(), to, nil, file)
}

func copyFolderIn(ctx context.Context, g client.Guest, from, to string) error {
	tar, packer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := rootfs.Write(packer, from)
		packer.CloseWithError(err)
		packed <- err
	}()
	err := g.WriteFolder(ctx, to, tar)
	_ = tar.Close()
	if cause := <-packed; !errors.Is(cause, io.ErrClosedPipe) {
		return cmp.Or(cause, err)
	}
	return err
}

func copyOutOfSandbox(cmd *cobra.Command, g client.Guest, from, to string) error {
	ctx := cmd.Context()
	there, err := lookUp(ctx, g, from)
	if err != nil {
		return err
	}
	if info, err := os.Stat(to); to != "-" && (err == nil && info.IsDir() || isFolder(there) && strings.HasSuffix(to, "/")) {
		to = filepath.Join(to, nameInFolder(from))
	}
	switch {
	case isFolder(there):
		return copyFolderOut(cmd, g, from, to)
	case to == "-":
		return g.ReadFile(ctx, from, cmd.OutOrStdout())
	case there.Type == guest.File:
		return copyFileOut(ctx, g, from, to, fs.FileMode(there.Mode).Perm())
	}
	return copyFileOut(ctx, g, from, to, 0o666)
}

func copyFolderOut(cmd *cobra.Command, g client.Guest, from, to string) error {
	tar, err := g.ReadFolder(cmd.Context(), from)
	if err != nil {
		return err
	}
	defer tar.Close()
	if to == "-" {
		_, err = io.Copy(cmd.OutOrStdout(), tar)
	} else if err = os.MkdirAll(filepath.Dir(to), 0o755); err == nil {
		err = rootfs.Merge(tar, to, nil)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the copy was cut short, perhaps because %s changed meanwhile: %w", from, err)
	}
	return err
}

// copyFileOut leaves a file that exists as it is unless the whole copy arrives.
func copyFileOut(ctx context.Context, g client.Guest, from, to string, mode fs.FileMode) error {
	if info, err := os.Stat(to); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: use - for standard output", to)
	}
	file, err := os.OpenFile(to+".partial-"+sandbox.NewID(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := cmp.Or(g.ReadFile(ctx, from, file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), to)
}
