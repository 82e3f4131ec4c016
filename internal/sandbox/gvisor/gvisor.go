//go:build linux

// Package gvisor runs sandboxes with gVisor's runsc.
package gvisor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"allot.sh/allot/internal/sandbox/cell"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/rootfs"
)

// In a template's folder.
const (
	shimFile = "shim"
	rootDir  = "root"
)

// cudaCheckpoint is where a GPU template's files must have NVIDIA's program of that name.
const cudaCheckpoint = "/usr/bin/cuda-checkpoint"

// Runtime implements machine.Runtime.
type Runtime struct {
	host           *cell.Host
	runsc, version string
	flags          []string
}

// New returns the runtime for a runsc program.
func New(ctx context.Context, host *cell.Host, runsc string) (*Runtime, error) {
	version, err := machine.Fingerprint(runsc)
	if err != nil {
		return nil, err
	}
	flags, err := Flags(ctx, runsc)
	return &Runtime{host, runsc, version, flags}, err
}

// Flags returns those with which Allot runs a runsc program.
func Flags(ctx context.Context, runsc string) ([]string, error) {
	known, err := exec.CommandContext(ctx, runsc, "flags").CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s flags: %w", runsc, err)
	}
	if !bytes.Contains(known, []byte("-overlay2")) {
		return nil, fmt.Errorf("%s is too old to save a sandbox: see docs/sandboxes.md", runsc)
	}
	flags := []string{"--ignore-cgroups", "--overlay2=root:memory", "--host-settings=ignore"}
	for _, flag := range []string{
		"--sidecar-usage-policy=LEGACY_DEPRECATED_SLOW_EMBEDDED_FALLBACK", // a build from the Go module has no sidecar programs
		"--gofer-network-namespace=new",                                   // the default leaves a mount behind
		"--signal-unkillable-policy=linux",                                // or `kill -9 1` would end the sandbox
		"--allow-live-tcp-migration=false",                                // the other end of a connection does not travel
	} {
		if name, _, _ := strings.Cut(flag[1:], "="); bytes.Contains(known, []byte(name)) {
			flags = append(flags, flag)
		}
	}
	return flags, nil
}

// Version implements machine.Runtime.
func (r *Runtime) Version() string { return r.version }

// Pack implements machine.Runtime. The template keeps its own guest, so that it outlives an upgrade of Allot.
func (r *Runtime) Pack(_ context.Context, dir string) error {
	return rootfs.Copy(r.host.Shim, filepath.Join(dir, shimFile))
}

// Unpack implements machine.Runtime.
func (r *Runtime) Unpack(_ context.Context, dir string) error {
	shim, inside, fixed := filepath.Join(dir, shimFile), filepath.Join(dir, rootDir, guestPath), time.Unix(0, 0)
	if err := rootfs.Extract(filepath.Join(dir, machine.RootFile), filepath.Join(dir, rootDir)); err != nil {
		return err
	}
	return cmp.Or(os.Chmod(shim, 0o755), os.Chtimes(shim, fixed, fixed), os.RemoveAll(inside), os.Rename(shim, inside))
}

type sandbox struct {
	*cell.Cell
	runtime  *Runtime
	gpu      bool
	restored chan error // by the waiting command
}

// Create implements machine.Runtime. It leaves a kernel waiting, which takes a fifth or more off a restore.
func (r *Runtime) Create(ctx context.Context, config machine.Config) (machine.Machine, error) {
	c, err := r.host.NewCell(config.MilliCPU, config.Memory)
	if err != nil {
		return nil, err
	}
	s := &sandbox{c, r, len(config.GPUs) > 0, make(chan error, 1)}
	network, err := c.Veth()
	if err == nil {
		err = WriteBundle(c.Dir, config, network)
	}
	if err == nil {
		err = c.Unthrottled(func() error {
			if err := c.Launch(s.command(ctx, "create", "--bundle", c.Dir), true); err != nil {
				return err
			}
			return s.prepareRestore(context.WithoutCancel(ctx))
		})
	}
	if err != nil {
		c.Stop()
		return nil, err
	}
	return s, nil
}

func (s *sandbox) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.runtime.runsc, slices.Concat([]string{"--root", s.Dir}, s.runtime.flags, args, []string{s.Name})...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}      // the worker's own may hold credentials
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C must not cut a checkpoint short
	return cmd
}

func (s *sandbox) run(ctx context.Context, args ...string) error {
	output, err := s.command(ctx, args...).CombinedOutput()
	return failure(args[0], output, err)
}

func failure(verb string, output []byte, err error) error {
	if err != nil {
		return fmt.Errorf("runsc %s: %w: %.600s", verb, err, bytes.TrimSpace(output))
	}
	return nil
}

func (s *sandbox) Start(ctx context.Context, dir string, check func() error) error {
	if dir != "" {
		return s.Unthrottled(func() error { return s.restore(ctx, dir, check) })
	}
	if err := check(); err != nil {
		return err
	}
	return s.run(ctx, "start")
}

func (s *sandbox) Checkpoint(ctx context.Context, dir string) error {
	args := []string{"checkpoint", "--leave-running", "--image-path", dir}
	if s.gpu {
		args = append(args, "--cuda-checkpoint-path", cudaCheckpoint)
	}
	return s.WithHeadroom(func() error { return s.run(ctx, args...) })
}
