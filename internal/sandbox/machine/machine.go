// Package machine is what a worker asks of a runtime.
package machine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net"
	"os"
	"time"
)

// RootFile is the tar of a template's files, as Pack finds it.
const RootFile = "root.tar"

// FilesPrefix begins the names of those files of a snapshot from which Config.Files boots a machine. The rest hold its memory.
const FilesPrefix = "files."

// Every sandbox has the same network: one link, with the worker at its other end.
const (
	Address     = "169.254.77.2"
	HostAddress = "169.254.77.1"
	ProxyPort   = "3128"
)

// GuestPort is where the guest, the first process of every sandbox, takes commands.
const GuestPort = 1021

// Runtime makes machines.
type Runtime interface {
	// Version differs between any two runtimes that might not restore each other's memory.
	Version() string
	// Pack turns a folder that holds RootFile into all the files that a template's machines
	// need. That happens once, so that every worker has the very same bytes.
	Pack(ctx context.Context, dir string) error
	// Unpack readies a copy of such a folder, in place, to be a Config.Root.
	Unpack(ctx context.Context, dir string) error
	// Create does whatever can be done before it is known which sandbox the machine will run.
	Create(ctx context.Context, config Config) (Machine, error)
}

// Config describes a machine.
type Config struct {
	Root     string
	MilliCPU int64
	Memory   int64
	GPUs     []string // device files
	// Disk bounds the files that it writes. With zero they are kept in its memory.
	Disk int64
	// Files, if set, is a snapshot's folder. The machine is then booted, and begins with that snapshot's files.
	Files string
}

// Machine runs one sandbox, once. Dial, CPUTime, Memory, Overfull and Done may be called at any time; the rest one by one.
type Machine interface {
	// Start restores a snapshot, whose files may be deleted afterwards, or boots the guest if dir is empty.
	// It calls check once, perhaps while it gets ready. If that fails, no memory is loaded and the error is check's.
	Start(ctx context.Context, dir string, check func() error) error
	// Checkpoint writes a snapshot into an empty folder. The machine runs on, if it can, even after a failure.
	Checkpoint(ctx context.Context, dir string) error
	// SaveFiles is Checkpoint without the memory. It needs a runtime that keeps files on disk.
	SaveFiles(ctx context.Context, dir string) error
	// SetPaused freezes or thaws the machine.
	SetPaused(paused bool) error
	// Dial connects to a port of the sandbox.
	Dial(ctx context.Context, port int) (net.Conn, error)
	// Listen takes the sandbox's connections to ProxyPort.
	Listen() (net.Listener, error)
	CPUTime() time.Duration
	// Memory returns the bytes that it holds and the host cannot take back. It is Overfull while they exceed its limit.
	Memory() int64
	Overfull() bool
	// WithHeadroom lets it go well past its limits while some work is done.
	WithHeadroom(work func() error) error
	// Done is closed when the machine has ended. Err then says why.
	Done() <-chan struct{}
	Err() error
	// Stop ends the machine, and returns when it has given up its memory and devices.
	Stop()
}

// Fingerprint returns a Version for a runtime that is one program.
func Fingerprint(program string) (string, error) {
	file, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)[:8]), err
}
