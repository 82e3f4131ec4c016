package guest

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// container is a Container that has been started.
type container struct {
	Container
	log    *Tail
	pid    atomic.Int64              // of its command, while that runs
	killed atomic.Pointer[time.Time] // when it last lost a process for memory
	// group and sharedMemory, its /dev/shm, are nil where there are no helpers.
	group        *group
	sharedMemory *os.File
	// mounts is a helper's mount namespace. The main container has the guest's.
	mounts *os.File
}

func newContainer(c Container) *container { return &container{Container: c, log: NewTail(64 << 10)} }

func (c *container) root() string { return filepath.Join(HelperRoots, c.Name) }

func (c *container) processes() []int {
	if c.group == nil {
		return allProcesses()
	}
	return c.group.processes()
}

// inside runs a function among the container's files. A process that it starts belongs to the container.
func (c *container) inside(do func() error) error {
	if c.mounts == nil {
		return do()
	}
	return onOwnThread(func() error {
		err := cmp.Or(c.group.addThread(), unix.Unshare(unix.CLONE_FS), unix.Setns(int(c.mounts.Fd()), unix.CLONE_NEWNS), changeRoot(c.root()))
		if err != nil {
			return fmt.Errorf("enter the container %s: %w", c.Name, err)
		}
		return do()
	})
}

func changeRoot(dir string) error { return cmp.Or(unix.Chroot(dir), unix.Chdir("/")) }

// onOwnThread runs a function on a thread that ends with it, so that it may change the thread for good.
func onOwnThread(do func() error) (err error) {
	panicked := make(chan any)
	go func() {
		defer func() { panicked <- recover() }()
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() { // the first thread stands for the whole sandbox, and must stay as it is
			defer runtime.UnlockOSThread()
			err = onOwnThread(do)
			return
		}
		err = do()
	}()
	if value := <-panicked; value != nil {
		panic(value) // such as a handler's, to abort its answer
	}
	return err
}

// prepareHelpers returns the helpers that can be started, and the first reason why one cannot.
func prepareHelpers(main *container, s Start) (helpers []*container, failure error) {
	if len(s.Helpers) == 0 {
		return nil, nil
	}
	if err := makeOpenFolder(s.Shared, 0o777); err != nil {
		return nil, fmt.Errorf("shared: %w", err)
	}
	for _, spec := range s.Helpers {
		c := newContainer(spec)
		if err := onOwnThread(func() error { return c.makeMounts(s.Shared) }); err != nil {
			failure = cmp.Or(failure, fmt.Errorf("the container %s: %w", c.Name, err))
			continue
		}
		helpers = append(helpers, c)
	}
	if err := cmp.Or(mountGroups(), main.mountSharedMemory()); err != nil {
		return nil, err
	}
	for _, c := range append(helpers, main) {
		var err error
		if c.group, err = newGroup("container-" + c.Name); err != nil {
			return nil, err
		}
	}
	return helpers, cmp.Or(failure, main.group.addGuest())
}

// mountSharedMemory leaves a container half of its memory for processes, since no kill frees a file.
func (c *container) mountSharedMemory() (err error) {
	const dir = "/dev/shm"
	if err := unix.Mount("shm", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprint("mode=1777,size=", c.Memory/2)); err != nil {
		return fmt.Errorf("mount %s: %w", dir, err)
	}
	c.sharedMemory, err = os.Open(dir)
	return err
}

// makeMounts gives a helper a namespace in which its root has the sandbox's devices, its name and the shared folder.
func (c *container) makeMounts(shared string) (err error) {
	if err = unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if c.mounts, err = os.Open(fmt.Sprintf("/proc/self/task/%d/ns/mnt", unix.Gettid())); err != nil {
		return err
	}
	// They are opened out here and mounted from inside, where the helper's own links, such as /var/run, lead to the right place.
	var folders []*os.File
	for _, path := range []string{"/dev", "/sys", filepath.Dir(NameFile), shared} {
		folder, err := os.Open(path)
		if err != nil {
			return err
		}
		defer folder.Close()
		folders = append(folders, folder)
	}
	if err := bind("/proc", filepath.Join(c.root(), "proc")); err != nil {
		return err
	}
	if err := changeRoot(c.root()); err != nil {
		return err
	}
	writeHosts()
	err = makeOpenFolder("/tmp", 0o777|fs.ModeSticky)
	for _, folder := range folders {
		err = cmp.Or(err, bind(fmt.Sprint("/proc/self/fd/", folder.Fd()), folder.Name()))
	}
	return cmp.Or(err, c.mountSharedMemory())
}

func bind(source, target string) error {
	if err := cmp.Or(os.MkdirAll(target, 0o755), unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}

// makeOpenFolder leaves a folder that exists as it is.
func makeOpenFolder(dir string, mode fs.FileMode) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, mode)
}

// writeHosts does what images leave to the runtime.
func writeHosts() {
	if hosts, _ := os.ReadFile("/etc/hosts"); len(hosts) == 0 {
		_, _ = os.MkdirAll("/etc", 0o755), os.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost sandbox\n"), 0o644)
	}
}

// withholdCapabilities keeps from every process those that the guest has for mounts, and for reseeding OpenSSL.
func withholdCapabilities() error {
	for _, capability := range []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE} {
		if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); errno != 0 {
			return fmt.Errorf("withhold capability %d: %w", capability, errno)
		}
	}
	return nil
}
