//go:build linux

// Package gvisor runs sandboxes with gVisor's runsc.
package gvisor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"allot.sh/allot/internal/sandbox/cell"
	"allot.sh/allot/internal/sandbox/cgroup"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/rootfs"
)

// rootDir has a template's files, in its folder.
const rootDir = "root"

// cudaCheckpoint is where a GPU template's files must have NVIDIA's program of that name.
const cudaCheckpoint = "/usr/bin/cuda-checkpoint"

// Runtime implements machine.Runtime.
type Runtime struct {
	host           *cell.Host
	runsc, version string
	flags          []string
	program        *os.File // which runsc is the path of
	guest          string   // the name of this Allot's
}

// New returns the runtime for a runsc program.
func New(ctx context.Context, host *cell.Host, path string) (*Runtime, error) {
	// The worker keeps to the program that it started with, even if another is installed over it.
	program, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	runsc := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), program.Fd())
	flags, err := Flags(ctx, path)
	if err != nil {
		return nil, err
	}
	// Memory holds the features of the processor that it was made on, and is restored only where they all are.
	features, err := exec.CommandContext(ctx, runsc, "cpu-features").Output()
	if err != nil {
		return nil, fmt.Errorf("%s cpu-features: %w", path, err)
	}
	build, buildErr := machine.Fingerprint(runsc)
	shim, shimErr := machine.Fingerprint(host.Shim)
	version := fmt.Sprintf("%s-%08x", build, crc32.ChecksumIEEE(features))
	return &Runtime{host, runsc, version, flags, program, guestPrefix + shim}, cmp.Or(buildErr, shimErr)
}

// Flags returns those with which Allot runs a runsc program.
func Flags(ctx context.Context, runsc string) ([]string, error) {
	known, err := exec.CommandContext(ctx, runsc, "flags").CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s flags: %w", runsc, err)
	}
	if !bytes.Contains(known, []byte("-allow-rootfs-tar-annotation")) {
		return nil, fmt.Errorf("%s is too old to save a sandbox: see docs/sandboxes.md", runsc)
	}
	// A snapshot holds all of the configuration that matters to it, so one that an earlier Allot made is restored too.
	flags := []string{"--ignore-cgroups", "--host-settings=ignore", "--allow-rootfs-tar-annotation", "--restore-spec-validation=ignore"}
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

// Pack implements machine.Runtime.
func (*Runtime) Pack(context.Context, string) error { return nil }

// Unpack implements machine.Runtime.
func (r *Runtime) Unpack(_ context.Context, dir string) error {
	if err := rootfs.Extract(filepath.Join(dir, machine.RootFile), filepath.Join(dir, rootDir)); err != nil {
		return err
	}
	return r.placeGuests(dir)
}

type sandbox struct {
	*cell.Cell
	runtime  *Runtime
	config   machine.Config
	guest    string     // the name of the one that it runs; empty for its template's own
	restored chan error // by the waiting command
}

// Create implements machine.Runtime. It leaves a kernel waiting, which takes a fifth or more off a restore.
func (r *Runtime) Create(ctx context.Context, config machine.Config) (machine.Machine, error) {
	c, err := r.host.NewCell(config.MilliCPU, config.Memory)
	if err != nil {
		return nil, err
	}
	s := &sandbox{Cell: c, runtime: r, config: config, restored: make(chan error, 1)}
	if err := c.Unthrottled(func() error { return s.create(ctx) }); err != nil {
		c.Stop()
		return nil, err
	}
	return s, nil
}

func (s *sandbox) create(ctx context.Context) error {
	network, err := s.Veth()
	if err != nil {
		return err
	}
	flags, annotations, err := s.firstFiles()
	if err != nil {
		return err
	}
	if err := s.writeBundle(network, annotations); err != nil {
		return err
	}
	cmd := s.command(ctx, append([]string{"create", "--bundle", s.Dir}, flags...)...)
	// runsc gives a sandbox the memory that it finds in /proc/meminfo, for `free` and for runtimes that size their heaps by it.
	if err := cgroup.ShowMemory(cmd, s.runtime.host.Shim, filepath.Join(s.Dir, "meminfo"), s.config.Memory); err != nil {
		return err
	}
	if err := s.Launch(cmd, true); err != nil || s.config.Files != "" {
		return err
	}
	return s.prepareRestore(context.WithoutCancel(ctx))
}

func (s *sandbox) command(ctx context.Context, args ...string) *exec.Cmd {
	own := []string{"--root", s.Dir, Overlay(s.Dir, s.config.Disk)}
	cmd := exec.CommandContext(ctx, s.runtime.runsc, slices.Concat(own, s.runtime.flags, args, []string{s.Name})...)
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
	s.guest = s.runtime.guest
	return s.WithHeadroom(func() error { return s.run(ctx, "start") })
}

func (s *sandbox) Checkpoint(ctx context.Context, dir string) error {
	args := []string{"checkpoint", "--leave-running", "--image-path", dir}
	if len(s.config.GPUs) > 0 {
		args = append(args, "--cuda-checkpoint-path", cudaCheckpoint)
	}
	return s.WithHeadroom(func() error {
		if err := cmp.Or(s.keepGuest(dir), s.run(ctx, args...)); err != nil {
			return err
		}
		if err := s.saveFiles(ctx, dir); !errors.Is(err, errNoArchive) {
			return err
		}
		return nil // its memory has the files too
	})
}

func (s *sandbox) SaveFiles(ctx context.Context, dir string) error {
	return s.WithHeadroom(func() error { return s.saveFiles(ctx, dir) })
}
