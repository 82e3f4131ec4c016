package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/rootfs"
)

// maxUnwanted is how much of a failed upload is read all the same. A caller that is cut off while it sends may never see why.
const maxUnwanted = 256 << 20

// target is the path that a request is about, and whom it acts for. The guest does it all as root.
type target struct {
	path  string
	owner account
}

func (g *guest) addFileRoutes(mux *http.ServeMux) {
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request, target) error{
		"GET /files":         getFile,
		"PUT /files":         putFile,
		"DELETE /files":      removeFile,
		"GET /files/stat":    statFile,
		"GET /files/list":    listFolder,
		"POST /files/folder": makeFolder,
		"POST /files/move":   moveFile,
		"GET /files/tar":     getFolder,
		"PUT /files/tar":     putFolder,
		"POST /watches":      g.startWatch,
	} {
		mux.Handle(pattern, fault.Handler(func(w http.ResponseWriter, r *http.Request) error {
			t, err := g.targetOf(r)
			if err == nil {
				err = fileError(serve(w, r, t))
			}
			if err != nil {
				_, _ = io.CopyN(io.Discard, r.Body, maxUnwanted)
			}
			return err
		}))
	}
	mux.Handle("GET /watches/{id}", fault.Handler(g.followWatch))
	mux.Handle("POST /watches/{id}/take", fault.Handler(g.takeChanges))
	mux.Handle("DELETE /watches/{id}", fault.Handler(g.endWatch))
}

func (g *guest) targetOf(r *http.Request) (target, error) {
	query := r.URL.Query()
	if query.Get("path") == "" {
		return target{}, fault.Invalid.Errorf("path is missing")
	}
	owner, err := lookUpUser(cmp.Or(query.Get("user"), g.template(r).User))
	return target{owner.resolve(query.Get("path")), owner}, err
}

func fileError(err error) error {
	_, coded := errors.AsType[*fault.Error](err)
	switch {
	case err == nil || coded:
		return err
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return fault.DiskFull.Errorf("%v", err)
	case errors.Is(err, fs.ErrNotExist):
		return fault.NotFound.Errorf("%v", err)
	case errors.Is(err, fs.ErrExist):
		return fault.Conflict.Errorf("%v", err)
	}
	return fault.Invalid.Errorf("%v", err)
}

func getFile(w http.ResponseWriter, r *http.Request, t target) error {
	file, err := os.OpenFile(t.path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return fault.Invalid.Errorf("%s is not a plain file", t.path)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	if info.Size() > 0 {
		w.Header().Set("Etag", fmt.Sprintf(`"%x-%x"`, info.ModTime().UnixNano(), info.Size()))
	}
	// Only for a range, since it trusts the size, and that of a file in /proc is 0.
	if r.Header.Get("Range") != "" {
		http.ServeContent(w, r, "", info.ModTime(), file)
	} else if _, err := io.Copy(w, file); err != nil {
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	}
	return nil
}

// putFile replaces a file whole or not at all.
func putFile(w http.ResponseWriter, r *http.Request, t target) error {
	if linked, err := filepath.EvalSymlinks(t.path); err == nil {
		t.path = linked
	}
	mode, draft := fs.FileMode(0o644), rootfs.NewDraft
	old, err := os.Stat(t.path)
	if err == nil {
		mode, draft = old.Mode().Perm(), rootfs.NextDraft
	}
	if err == nil && !old.Mode().IsRegular() || strings.HasSuffix(r.URL.Query().Get("path"), "/") {
		return fault.Invalid.Errorf("%s is not a plain file", t.path)
	}
	if mode, err = modeParameter(r, mode); err != nil {
		return err
	}
	if err := makeDirs(filepath.Dir(t.path), t.owner); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(t.path), draft)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, r.Body)
	if err = cmp.Or(err, file.Chown(int(t.owner.Uid), int(t.owner.Gid)), file.Chmod(mode), file.Close()); err != nil {
		return &fs.PathError{Op: "write", Path: t.path, Err: withoutPath(err)}
	}
	return done(w, os.Rename(file.Name(), t.path))
}

// withoutPath keeps the name of a draft out of an error.
func withoutPath(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

func modeParameter(r *http.Request, usual fs.FileMode) (fs.FileMode, error) {
	switch query := r.URL.Query(); {
	case query.Has("mode"):
		mode, err := strconv.ParseUint(query.Get("mode"), 8, 9)
		if err != nil {
			return 0, fault.Invalid.Errorf("mode must be in octal, from 0 to 777, not %.40q", query.Get("mode"))
		}
		return fs.FileMode(mode), nil
	case query.Get("executable") == "true":
		return 0o755, nil
	case query.Has("executable"):
		return 0o644, nil
	}
	return usual, nil
}

func makeDirs(dir string, owner account) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return cmp.Or(makeDirs(filepath.Dir(dir), owner), os.MkdirAll(dir, 0o755), os.Chown(dir, int(owner.Uid), int(owner.Gid)))
}

func makeFolder(w http.ResponseWriter, r *http.Request, t target) error {
	if info, err := os.Stat(t.path); err == nil && info.IsDir() {
		return fault.Conflict.Errorf("the folder %s exists already", t.path)
	} else if err == nil {
		return fault.Invalid.Errorf("%s exists, and is not a folder", t.path)
	}
	if err := makeDirs(t.path, t.owner); err != nil {
		return err
	}
	return statFile(w, r, t)
}

func moveFile(w http.ResponseWriter, r *http.Request, t target) error {
	to := r.URL.Query().Get("to")
	if to == "" {
		return fault.Invalid.Errorf("to is missing")
	}
	to = t.owner.resolve(to)
	if _, err := os.Lstat(t.path); err != nil {
		return err
	}
	if err := cmp.Or(makeDirs(filepath.Dir(to), t.owner), os.Rename(t.path, to)); err != nil {
		return err
	}
	return statFile(w, r, target{to, t.owner})
}

func removeFile(w http.ResponseWriter, _ *http.Request, t target) error {
	if t.path == "/" {
		return fault.Invalid.Errorf("/ cannot be removed")
	}
	return done(w, os.RemoveAll(t.path))
}

func mustBeFolder(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return fault.Invalid.Errorf("%s is not a folder", path)
	}
	return err
}

func getFolder(w http.ResponseWriter, _ *http.Request, t target) error {
	if err := mustBeFolder(t.path); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-tar")
	_ = http.NewResponseController(w).Flush() // so that a failure reads as a copy cut short
	if err := rootfs.Write(w, t.path); err != nil {
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	}
	return nil
}

func putFolder(w http.ResponseWriter, r *http.Request, t target) error {
	if err := makeDirs(filepath.Dir(t.path), t.owner); err != nil {
		return err
	}
	return done(w, rootfs.Merge(r.Body, t.path, &rootfs.Owner{UID: int(t.owner.Uid), GID: int(t.owner.Gid)}))
}
