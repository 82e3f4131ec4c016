// Package companion finds the programs that are installed together with this one.
package companion

import (
	"os"
	"os/exec"
	"path/filepath"
)

// Find looks beside this program, where the same release is most likely to be, and then on the PATH.
func Find(name string) (path string, found bool) {
	if folder, err := ownFolder(); err == nil {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path, true
		}
	}
	path, err := exec.LookPath(name)
	return path, err == nil
}

// ownFolder is that of the program's file, even if it was run through a link.
func ownFolder() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	self, err = filepath.EvalSymlinks(self)
	return filepath.Dir(self), err
}
