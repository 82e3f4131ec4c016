package guest

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

	"allot.sh/allot/internal/sandbox/fault"
)

func filePath(r *http.Request) (string, error) {
	path := r.URL.Query().Get("path")
	if !filepath.IsAbs(path) {
		return "", fault.Invalid.Errorf("path must be absolute, not %.200q", path)
	}
	return path, nil
}

func fileError(err error) error {
	switch {
	case err == nil || errors.Is(err, syscall.ENOSPC):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fault.NotFound.Errorf("%v", err)
	}
	return fault.Invalid.Errorf("%v", err)
}

func getFile(w http.ResponseWriter, r *http.Request) error {
	path, err := filePath(r)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return fileError(err)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return fault.Invalid.Errorf("%s is not a plain file", path)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	if _, err := io.Copy(w, file); err != nil {
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	}
	return nil
}

// putFile replaces a file whole or not at all.
func (g *guest) putFile(w http.ResponseWriter, r *http.Request) error {
	path, err := filePath(r)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if r.URL.Query().Get("executable") == "true" {
		mode = 0o755
	}
	owner, err := lookUpUser(g.template(r).User)
	if err != nil {
		return err
	}
	if err := makeDirs(filepath.Dir(path), owner); err != nil {
		return fileError(err)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".allot")
	if err != nil {
		return fileError(err)
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, r.Body)
	if err = errors.Join(err, file.Chown(int(owner.Uid), int(owner.Gid)), file.Chmod(mode), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return fileError(err)
}

func makeDirs(dir string, owner account) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(makeDirs(filepath.Dir(dir), owner), os.MkdirAll(dir, 0o755), os.Chown(dir, int(owner.Uid), int(owner.Gid)))
}
