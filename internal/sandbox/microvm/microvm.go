//go:build linux

// Package microvm runs each sandbox in a QEMU microVM: with KVM where the processor has it, and otherwise emulated.
package microvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"allot.sh/allot/internal/sandbox/cell"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/machine"
)

// In a snapshot. Memory is a plain image beside QEMU's stream, so that its pages keep their places and chunks repeat.
const (
	memoryFile  = "memory"
	devicesFile = "devices"
)

const (
	// overhead is what QEMU may use beyond the guest's memory, which is the template's limit.
	overhead = 256 << 20
	nobody   = 65534
)

// Runtime implements machine.Runtime.
type Runtime struct {
	host          *cell.Host
	qemu, version string
	kernel        kernel
	accelerator   []string
	groups        []uint32
}

// New returns the runtime for a QEMU program, and a folder with boot/vmlinuz-* and lib/modules.
func New(host *cell.Host, qemu, kernelRoot string) (*Runtime, error) {
	version, versionErr := machine.Fingerprint(qemu)
	k, err := findKernel(kernelRoot)
	r := &Runtime{host: host, qemu: qemu, version: version + "-tcg", kernel: k, accelerator: []string{"-accel", "tcg,tb-size=64"}}
	var kvm unix.Stat_t
	processor, _ := os.ReadFile("/proc/cpuinfo")
	if regexp.MustCompile(`\b(vmx|svm)\b`).Match(processor) && unix.Stat("/dev/kvm", &kvm) == nil && kvm.Mode&0o060 == 0o060 {
		r.version, r.accelerator, r.groups = version+"-kvm", []string{"-accel", "kvm", "-cpu", "host"}, []uint32{kvm.Gid}
	}
	return r, cmp.Or(versionErr, err)
}

// Version implements machine.Runtime.
func (r *Runtime) Version() string { return r.version }

type vm struct {
	*cell.Cell
	runtime *Runtime
	config  machine.Config
	memory  *os.File
	monitor *monitor
}

// Create implements machine.Runtime.
func (r *Runtime) Create(_ context.Context, config machine.Config) (machine.Machine, error) {
	config.Memory &^= 1<<20 - 1
	c, err := r.host.NewCell(config.MilliCPU, config.Memory+overhead)
	if err != nil {
		return nil, err
	}
	return &vm{Cell: c, runtime: r, config: config}, nil
}

func (v *vm) Start(ctx context.Context, dir string, check func() error) error {
	if err := check(); err != nil {
		return err
	}
	descriptor, err := unix.MemfdCreate("guest", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	v.memory = os.NewFile(uintptr(descriptor), "guest memory")
	if err := v.memory.Truncate(v.config.Memory); err != nil {
		return err
	}
	if err := v.launch(dir != ""); err != nil {
		return err
	}
	if err = v.monitor.greet(ctx); err == nil && dir != "" {
		err = v.Unthrottled(func() error { return v.restore(ctx, dir) })
	}
	if errors.Is(err, errMonitorClosed) {
		<-v.Done()
		return fmt.Errorf("QEMU has ended: %w", v.Err())
	}
	return err
}

// launch starts QEMU as nobody and with no network. All that it needs is passed as open files.
func (v *vm) launch(restoring bool) error {
	var files []*os.File
	var failure error
	defer func() {
		for _, file := range files[1:] {
			file.Close()
		}
	}()
	pass := func(file *os.File, err error) string {
		files, failure = append(files, file), cmp.Or(failure, err)
		return strconv.Itoa(2 + len(files))
	}
	path := func(name string) string { return "/proc/self/fd/" + pass(os.Open(filepath.Join(v.config.Root, name))) }
	size := fmt.Sprint(v.config.Memory>>20, "M")
	args := append([]string{
		"-object", "memory-backend-file,id=ram,share=on,size=" + size + ",mem-path=/proc/self/fd/" + pass(v.memory, nil),
		"-machine", "microvm,memory-backend=ram", "-m", size, "-smp", fmt.Sprint((v.config.MilliCPU + 999) / 1000),
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny",
		"-kernel", path(kernelFile), "-initrd", path(initrdFile),
		// An emulated processor cannot measure its own clock.
		"-append", "console=ttyS0 quiet loglevel=2 panic=-1 reboot=t tsc_early_khz=2000000 cryptomgr.notests -- " + guest.VMCommand,
		"-drive", "id=root,if=none,format=raw,readonly=on,file.locking=off,file=" + path(diskFile), "-device", "virtio-blk-device,drive=root",
		"-netdev", "tap,id=link,fd=" + pass(v.Tap()), "-device", "virtio-net-device,netdev=link,mac=" + cell.MAC.String(),
		"-chardev", "socket,id=monitor,fd=" + pass(v.newMonitor()), "-mon", "monitor,mode=control",
	}, v.runtime.accelerator...)
	if restoring {
		args = append(args, "-incoming", "defer", "-S")
	}
	if failure != nil {
		return failure
	}
	cmd := exec.Command(v.runtime.qemu, args...) //nolint:noctx // it ends with the cell
	cmd.ExtraFiles, cmd.Env, cmd.Dir = files, []string{}, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET, Credential: &syscall.Credential{Uid: nobody, Gid: nobody, Groups: v.runtime.groups},
	}
	return v.Launch(cmd, false)
}

func (v *vm) restore(ctx context.Context, dir string) error {
	memory, err := os.Open(filepath.Join(dir, memoryFile))
	if err != nil {
		return err
	}
	defer memory.Close()
	devices, err := os.Open(filepath.Join(dir, devicesFile))
	if err != nil {
		return err
	}
	defer devices.Close()
	if err := copyPages(v.memory, memory); err != nil {
		return err
	}
	err = v.monitor.migrate(ctx, "migrate-incoming", func(stream io.ReadWriter) error { _, err := io.Copy(stream, devices); return err })
	if err != nil {
		return err
	}
	return v.monitor.call(ctx, "cont", "{}", nil)
}

func (v *vm) Checkpoint(ctx context.Context, dir string) error {
	return v.Unthrottled(func() error { return v.save(ctx, dir) })
}

func (*vm) SaveFiles(context.Context, string) error { return errors.ErrUnsupported }

func (v *vm) save(ctx context.Context, dir string) (err error) {
	memory, memoryErr := os.Create(filepath.Join(dir, memoryFile))
	devices, devicesErr := os.Create(filepath.Join(dir, devicesFile))
	defer func() { err = cmp.Or(err, memory.Close(), devices.Close(), v.monitor.call(ctx, "cont", "{}", nil)) }()
	if err := cmp.Or(memoryErr, devicesErr, v.monitor.call(ctx, "stop", "{}", nil)); err != nil {
		return err
	}
	err = v.monitor.migrate(ctx, "migrate", func(stream io.ReadWriter) error { _, err := io.Copy(devices, stream); return err })
	if err != nil {
		return err
	}
	return cmp.Or(memory.Truncate(v.config.Memory), copyPages(memory, v.memory))
}

// copyPages copies between files of one size, and leaves the holes as they are.
func copyPages(to, from *os.File) error {
	for end := int64(0); ; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		} else if err != nil {
			return err
		}
		if end, err = from.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if _, err := io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start)); err != nil {
			return err
		}
	}
}

func (v *vm) Stop() {
	v.Cell.Stop()
	v.memory.Close()
	if v.monitor != nil {
		_ = v.monitor.conn.Close()
	}
}
