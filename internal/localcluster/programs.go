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
	helm              = "helm"
	kubeScheduler     = "kube-scheduler"

	assetsVariable = "KUBEBUILDER_ASSETS"
)

// bundle is programs that are got together.
type bundle struct {
	name, folder       string
	programs, packages []string
}

var (
	kubernetesBundle = bundle{
		name: "Kubernetes", folder: "kubernetes-" + oldestKubernetes,
		programs: []string{etcd, apiServer, controllerManager, kubectl},
		packages: []string{"kubernetes-server>=" + oldestKubernetes, "kubernetes-client>=" + oldestKubernetes, "etcd"},
	}
	helmBundle = bundle{name: "Helm", folder: helm, programs: []string{helm}, packages: []string{"kubernetes-helm"}}
)

func bundleOf(program string) *bundle {
	if program == helm {
		return &helmBundle
	}
	return &kubernetesBundle
}

// Kubectl returns the path of a kubectl, which it finds or gets as Start does
// the other programs.
func Kubectl(ctx context.Context, log *slog.Logger) (string, error) {
	paths, err := findPrograms(ctx, log, kubectl)
	return paths[kubectl], err
}

// KubeScheduler does the same for kube-scheduler, which benchmarks run beside Allot. The release downloads leave it out.
func KubeScheduler(ctx context.Context, log *slog.Logger) (string, error) {
	paths, err := findPrograms(ctx, log, kubeScheduler)
	return paths[kubeScheduler], err
}

// Helm does the same for helm.
func Helm(ctx context.Context, log *slog.Logger) (string, error) {
	paths, err := findPrograms(ctx, log, helm)
	return paths[helm], err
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
			bin, err := f.cache(ctx, bundleOf(name))
			if err != nil {
				return nil, fmt.Errorf("%s is not in %s or on PATH, and getting it failed: %w", name, assetsVariable, err)
			}
			path = filepath.Join(bin, name)
		}
		paths[name] = path
	}
	return paths, nil
}

// cache returns a folder that holds a bundle. One process fills it while others wait.
func (f finder) cache(ctx context.Context, b *bundle) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(root, "allot", b.folder)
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
	if _, err := os.Stat(mark); err == nil && b.check(bin) == nil {
		return bin, nil
	}
	if err := f.fill(ctx, b, prefix); err != nil {
		return "", err
	}
	return bin, os.WriteFile(mark, nil, 0o600)
}

// fill puts a bundle in prefix/bin, from conda-forge if it can.
func (f finder) fill(ctx context.Context, b *bundle, prefix string) error {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		conda, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		f.log.Info("Getting "+b.name+" from conda-forge, once", "with", name, "into", prefix)
		if err = b.createCondaEnvironment(ctx, conda, prefix); err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		f.log.Warn("Could not get "+b.name+" from conda-forge", "error", err)
	}
	if b != &kubernetesBundle {
		return fmt.Errorf("install %s, or micromamba to get it from conda-forge", b.name)
	}
	f.log.Info("Downloading Kubernetes and etcd, once", "into", prefix)
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	return f.releases.download(ctx, filepath.Join(prefix, "bin"))
}

func (b *bundle) createCondaEnvironment(ctx context.Context, conda, prefix string) error {
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
	if err := runProgram(ctx, prefix+".log", conda, append(args, b.packages...)...); err != nil {
		return err
	}
	return b.check(filepath.Join(prefix, "bin"))
}

func (b *bundle) check(bin string) error {
	for _, name := range b.programs {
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
