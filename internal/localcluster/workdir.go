package localcluster

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const (
	workDirPattern = "allot-cluster-*"
	lockFile       = "lock"
	kubeconfigFile = "kubeconfig"
)

// workDir is the private temporary folder of one cluster. It is locked while
// in use, which tells it from a folder whose owner was killed.
type workDir struct {
	path string
	lock *flock.Flock
}

func newWorkDir() (*workDir, error) {
	removeAbandonedWorkDirs()
	path, err := os.MkdirTemp("", workDirPattern)
	if err != nil {
		return nil, fmt.Errorf("make a folder for the local cluster: %w", err)
	}
	dir := workDirAt(path)
	if err := dir.lock.Lock(); err != nil {
		dir.remove()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return dir, nil
}

func workDirAt(path string) *workDir {
	return &workDir{path: path, lock: flock.New(filepath.Join(path, lockFile))}
}

// removeAbandonedWorkDirs frees the 100 MB or more that etcd leaves in each.
// It looks for the kubeconfig because that is written after the lock is taken.
func removeAbandonedWorkDirs() {
	kubeconfigs, _ := filepath.Glob(filepath.Join(os.TempDir(), workDirPattern, kubeconfigFile))
	for _, kubeconfig := range kubeconfigs {
		dir := workDirAt(filepath.Dir(kubeconfig))
		if abandoned, _ := dir.lock.TryLock(); abandoned {
			dir.remove()
		}
	}
}

func (d *workDir) file(name string) string {
	return filepath.Join(d.path, name)
}

func (d *workDir) remove() {
	_ = os.RemoveAll(d.path)
	_ = d.lock.Close()
}
