package localcluster

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	kubectl           = "kubectl"

	assetsVariable = "KUBEBUILDER_ASSETS"
)

var allPrograms = []string{etcd, apiServer, controllerManager, kubectl}

// Kubectl returns the path of a kubectl, which it finds or gets as Start does
// the other programs.
func Kubectl(ctx context.Context, log *slog.Logger) (string, error) {
	paths, err := findPrograms(ctx, log, kubectl)
	return paths[kubectl], err
}

func findPrograms(ctx context.Context, log *slog.Logger, names ...string) (map[string]string, error) {
	return finder{log: log, releases: officialReleases}.find(ctx, names...)
}

// finder finds programs, and gets those that are missing.
type finder struct {
	log      *slog.Logger
	releases releases
}

// find returns each program's absolute path: in KUBEBUILDER_ASSETS, else on
// PATH, else in the cache, which it fills if it must.
func (f finder) find(ctx context.Context, names ...string) (map[string]string, error) {
	assets := os.Getenv(assetsVariable)
	if info, err := os.Stat(assets); assets != "" && (err != nil || !info.IsDir()) {
		return nil, fmt.Errorf("%s is %s, which is not a folder", assetsVariable, assets)
	}
	paths := map[string]string{}
	for _, name := range names {
		path, err := exec.LookPath(name)
		if inAssets := filepath.Join(assets, name); assets != "" && isProgram(inAssets) {
			path, err = filepath.Abs(inAssets)
		}
		if err != nil {
			bin, err := f.cache(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s is not in %s or on PATH, and getting it failed: %w", name, assetsVariable, err)
			}
			path = filepath.Join(bin, name)
		}
		paths[name] = path
	}
	return paths, nil
}

// cache returns a folder that holds every program. One process fills it while
// others wait.
func (f finder) cache(ctx context.Context) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(root, "allot", "kubernetes-"+oldestKubernetes)
	if err := os.MkdirAll(filepath.Dir(prefix), 0o750); err != nil {
		return "", err
	}
	lock := flock.New(prefix + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	defer lock.Close()

	// A conda environment cannot be moved into place, so a mark says that it is whole.
	bin, mark := filepath.Join(prefix, "bin"), filepath.Join(prefix, "complete")
	if _, err := os.Stat(mark); err == nil && checkPrograms(bin) == nil {
		return bin, nil
	}
	if err := f.fill(ctx, prefix); err != nil {
		return "", err
	}
	return bin, os.WriteFile(mark, nil, 0o600)
}

// fill puts every program in prefix/bin, from conda-forge if it can.
func (f finder) fill(ctx context.Context, prefix string) error {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		conda, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		f.log.Info("Getting Kubernetes from conda-forge, once", "with", name, "into", prefix)
		if err = createCondaEnvironment(ctx, conda, prefix); err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		f.log.Warn("Could not get Kubernetes from conda-forge", "error", err)
	}
	f.log.Info("Downloading Kubernetes and etcd, once", "into", prefix)
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	return f.releases.download(ctx, filepath.Join(prefix, "bin"))
}

func createCondaEnvironment(ctx context.Context, conda, prefix string) error {
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	err := runProgram(ctx, prefix+".log", conda, "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge",
		"kubernetes-server>="+oldestKubernetes, "kubernetes-client>="+oldestKubernetes, "etcd")
	if err != nil {
		return err
	}
	return checkPrograms(filepath.Join(prefix, "bin"))
}

func checkPrograms(bin string) error {
	for _, name := range allPrograms {
		if !isProgram(filepath.Join(bin, name)) {
			return fmt.Errorf("%s has no %s", bin, name)
		}
	}
	return nil
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
