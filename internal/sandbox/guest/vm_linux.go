package guest

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"allot.sh/allot/internal/sandbox/machine"
)

// bootSystem does what gVisor does for its guest. The root is the template's disk,
// which is never written, under a layer of memory.
func bootSystem() error {
	modules, _ := filepath.Glob("/modules/*")
	for len(modules) > 0 {
		// One that needs another fails until that has been loaded.
		before := len(modules)
		var err error
		modules = slices.DeleteFunc(modules, func(path string) bool { err = loadModule(path); return err == nil })
		if len(modules) == before {
			return fmt.Errorf("load %s: %w", modules, err)
		}
	}
	mount := func(kind, source, target string, flags uintptr, options string) error {
		if err := cmp.Or(os.MkdirAll(target, 0o755), unix.Mount(source, target, kind, flags, options)); err != nil {
			return fmt.Errorf("mount %s: %w", target, err)
		}
		return nil
	}
	return cmp.Or(
		mount("devtmpfs", "dev", "/dev", 0, ""),
		mount("ext4", "/dev/vda", "/disk", unix.MS_RDONLY, ""),
		mount("tmpfs", "memory", "/memory", 0, "mode=755,size=75%"),
		os.Mkdir("/memory/upper", 0o755), os.Mkdir("/memory/work", 0o755),
		mount("overlay", "root", "/root", 0, "lowerdir=/disk,upperdir=/memory/upper,workdir=/memory/work"),
		unix.Chroot("/root"), os.Chdir("/"),
		mount("devtmpfs", "dev", "/dev", 0, ""), mount("tmpfs", "shm", "/dev/shm", 0, ""), mount("devpts", "pts", "/dev/pts", 0, ""),
		mount("proc", "proc", "/proc", 0, ""), mount("sysfs", "sys", "/sys", 0, ""),
		os.Symlink("/proc/self/fd", "/dev/fd"), os.Symlink("fd/0", "/dev/stdin"), os.Symlink("fd/1", "/dev/stdout"), os.Symlink("fd/2", "/dev/stderr"),
		unix.Sethostname([]byte("sandbox")), raise("lo", "127.0.0.1", 8), raise("eth0", machine.Address, 30))
}

func loadModule(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	flags := 0
	if filepath.Ext(path) != ".ko" {
		flags = unix.MODULE_INIT_COMPRESSED_FILE
	}
	return unix.FinitModule(int(file.Fd()), "", flags)
}

func raise(link, address string, bits int) error {
	socket, socketErr := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	request, err := unix.NewIfreq(link)
	if err := cmp.Or(socketErr, err); err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	err = cmp.Or(
		request.SetInet4Addr(net.ParseIP(address).To4()), unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request),
		request.SetInet4Addr(net.CIDRMask(bits, 32)), unix.IoctlIfreq(socket, unix.SIOCSIFNETMASK, request))
	request.SetUint16(unix.IFF_UP)
	if err := cmp.Or(err, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)); err != nil {
		return fmt.Errorf("raise %s: %w", link, err)
	}
	return nil
}

// refreshKernel sets the clock, which stood still, and parts the kernel's random numbers from those of its copies.
func refreshKernel(greeting Greeting) error {
	random, err := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer random.Close()
	_, err = random.Write(greeting.Entropy)
	// The kernel refuses to reseed a generator that it has not yet seeded.
	if reseed := unix.IoctlSetInt(int(random.Fd()), unix.RNDRESEEDCRNG, 0); !errors.Is(reseed, unix.ENODATA) {
		err = cmp.Or(err, reseed)
	}
	return cmp.Or(err, unix.Settimeofday(new(unix.NsecToTimeval(greeting.Time.UnixNano()))))
}

// Halt ends a virtual machine. Were its first process to exit, the kernel's panic would bury that process's last words.
func Halt() {
	_ = unix.IoctlSetInt(int(os.Stderr.Fd()), unix.TCSBRK, 1) // waits for the console
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}
