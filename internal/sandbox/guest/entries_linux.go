package guest

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"allot.sh/allot/internal/sandbox/fault"
)

const maxEntries = 20_000

// describer describes files, and remembers the names of the owners that it has met.
type describer struct{ users, groups map[uint32]string }

func newDescriber() describer { return describer{map[uint32]string{}, map[uint32]string{}} }

func (d describer) describe(path string) (Entry, error) {
	info, err := os.Lstat(path)
	if errors.Is(err, syscall.ENOTDIR) {
		return Entry{}, fault.NotFound.Errorf("%v", err)
	} else if err != nil {
		return Entry{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	e := Entry{
		Path: path, Type: typeOf(info), Size: info.Size(), Mode: stat.Mode & 0o7777, Modified: info.ModTime(),
		Owner: d.userName(stat.Uid), Group: d.groupName(stat.Gid),
	}
	if e.Type == Link {
		e.Target, _ = os.Readlink(path) // it may have gone since
		if info, err := os.Stat(path); err == nil {
			e.TargetType = typeOf(info)
		}
	}
	return e, nil
}

func typeOf(info fs.FileInfo) string {
	switch info.Mode().Type() {
	case 0:
		return File
	case fs.ModeDir:
		return Folder
	case fs.ModeSymlink:
		return Link
	default:
		return Other
	}
}

func (d describer) userName(id uint32) string {
	if d.users[id] == "" {
		d.users[id] = strconv.FormatUint(uint64(id), 10)
		if found, err := user.LookupId(d.users[id]); err == nil {
			d.users[id] = found.Username
		}
	}
	return d.users[id]
}

func (d describer) groupName(id uint32) string {
	if d.groups[id] == "" {
		d.groups[id] = strconv.FormatUint(uint64(id), 10)
		if found, err := user.LookupGroupId(d.groups[id]); err == nil {
			d.groups[id] = found.Name
		}
	}
	return d.groups[id]
}

// list adds what is in a folder, each folder before what is in it.
func (d describer) list(entries []Entry, dir string, depth int64) ([]Entry, error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return entries, err
	}
	for _, file := range found {
		if len(entries) == maxEntries {
			return nil, fault.Invalid.Errorf("there are more than %d files: list a folder further down, or less deep", maxEntries)
		}
		e, err := d.describe(filepath.Join(dir, file.Name()))
		if err != nil {
			continue // it has gone since
		}
		if entries = append(entries, e); e.Type != Folder || depth == 1 {
			continue
		}
		// A folder that cannot be read is shown empty.
		if entries, err = d.list(entries, e.Path, depth-1); entries == nil {
			return nil, err
		}
	}
	return entries, nil
}

func statFile(w http.ResponseWriter, _ *http.Request, t target) error {
	e, err := newDescriber().describe(t.path)
	if err == nil {
		fault.WriteJSON(w, http.StatusOK, e)
	}
	return err
}

func listFolder(w http.ResponseWriter, r *http.Request, t target) error {
	depth, err := numberParameter(r, "depth", 1, 1)
	if err == nil {
		err = mustBeFolder(t.path)
	}
	if err != nil {
		return err
	}
	entries, err := newDescriber().list([]Entry{}, t.path, depth)
	if err == nil {
		fault.WriteJSON(w, http.StatusOK, List[Entry]{entries})
	}
	return err
}
