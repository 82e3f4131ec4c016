package guest

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/rootfs"
)

const maxWatchedFolders = 20_000

// notifier turns what inotify says of a folder into changes.
type notifier struct {
	file      *os.File
	root      string
	recursive bool
	note      func(kind, name string)
	// folders has the name, relative to root, of each that is watched.
	folders map[int]string
	// draft is the last of the guest's own temporary files to be renamed.
	draft notice
}

// notice is an event of inotify.
type notice struct {
	folder       int
	mask, cookie uint32
	name         string
}

func (n notice) is(mask uint32) bool { return n.mask&mask != 0 }

func newNotifier(root string, recursive bool, note func(kind, name string)) (*notifier, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", root, err)
	}
	n := &notifier{file: os.NewFile(uintptr(fd), "inotify"), root: root, recursive: recursive, note: note, folders: map[int]string{}}
	if err := n.add(".", func(string) {}); err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

func (n *notifier) close() { n.file.Close() }

// add watches a folder and, if need be, those beneath it. It reports what it finds on the way.
func (n *notifier) add(name string, found func(name string)) error {
	const mask = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVE |
		unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK
	if len(n.folders) == maxWatchedFolders {
		return fault.Invalid.Errorf("a watch covers at most %d folders", maxWatchedFolders)
	}
	path := filepath.Join(n.root, name)
	err := control(n.file, func(fd int) error {
		id, err := unix.InotifyAddWatch(fd, path, mask)
		if err == nil {
			n.folders[id] = name
		}
		return err
	})
	if hasGone := name != "." && mustBeFolder(path) != nil; err != nil && !hasGone {
		return fault.Invalid.Errorf("cannot watch %s: %v", path, err)
	} else if !n.recursive {
		return nil
	}
	entries, _ := os.ReadDir(path) // it may have gone
	for _, entry := range entries {
		inner := filepath.Join(name, entry.Name())
		if found(inner); !entry.IsDir() {
			continue
		}
		if err := n.add(inner, found); err != nil {
			return err
		}
	}
	return nil
}

// remove stops watching a folder that has moved, and those beneath it.
func (n *notifier) remove(name string) {
	for id, folder := range n.folders {
		if folder == name || strings.HasPrefix(folder, name+"/") {
			delete(n.folders, id)
			_ = control(n.file, func(fd int) error { _, err := unix.InotifyRmWatch(fd, uint32(id)); return err })
		}
	}
}

// run notes changes until the notifier is closed, or its folder has gone.
func (n *notifier) run() {
	buffer := make([]byte, 16<<10)
	for {
		size, err := n.file.Read(buffer)
		if err != nil {
			return
		}
		for rest := buffer[:size]; len(rest) > 0; {
			word := func(i int) uint32 { return binary.NativeEndian.Uint32(rest[4*i:]) }
			end := unix.SizeofInotifyEvent + word(3)
			next := notice{int(int32(word(0))), word(1), word(2), unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end])}
			if rest = rest[end:]; n.folders[next.folder] == "." && next.is(unix.IN_DELETE_SELF|unix.IN_MOVE_SELF) {
				n.note(Removed, ".")
				return
			}
			n.handle(next)
		}
	}
}

func (n *notifier) handle(next notice) {
	folder, known := n.folders[next.folder]
	name := filepath.Join(folder, next.name)
	switch {
	case next.is(unix.IN_Q_OVERFLOW):
		n.note(Dropped, "")
	case next.is(unix.IN_IGNORED):
		delete(n.folders, next.folder)
	case !known || next.name == "": // a folder's parent tells of it too
	case rootfs.IsDraft(next.name):
		if next.is(unix.IN_MOVED_FROM) {
			n.draft = next
		}
	case next.is(unix.IN_MOVED_TO) && n.draft.name != "" && next.cookie == n.draft.cookie:
		// A file that the guest wrote looks as if it had been written in place.
		if strings.HasPrefix(n.draft.name, rootfs.NewDraft) {
			n.note(Created, name)
		}
		n.note(Written, name)
	case next.is(unix.IN_CREATE | unix.IN_MOVED_TO):
		n.created(name, next.is(unix.IN_ISDIR))
	case next.is(unix.IN_MOVED_FROM):
		if next.is(unix.IN_ISDIR) {
			n.remove(name)
		}
		n.note(Renamed, name)
	case next.is(unix.IN_DELETE):
		n.note(Removed, name)
	case next.is(unix.IN_MODIFY):
		n.note(Written, name)
	case next.is(unix.IN_ATTRIB):
		n.note(Chmoded, name)
	}
}

// created also tells of what a new folder had in it before it was watched.
func (n *notifier) created(name string, isFolder bool) {
	if n.note(Created, name); !isFolder || !n.recursive {
		return
	}
	err := n.add(name, func(inner string) {
		if !rootfs.IsDraft(filepath.Base(inner)) {
			n.note(Created, inner)
		}
	})
	if err != nil {
		n.note(Dropped, "")
	}
}
