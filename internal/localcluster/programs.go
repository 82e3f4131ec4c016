package localcluster

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
	kubeletProgram    = "kubelet"

	assetsVariable = "KUBEBUILDER_ASSETS"
	// builtFolder, in the cache, is where the Makefile puts the etcd that it builds.
	builtFolder = "built"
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
	helmBundle = bundle{name: "Helm", folder: helm, programs: []string{helm}, packages: []string{"kubernetes-helm>=" + oldestHelm}}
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

// Kubelet does the same for the real kubelet, which the release downloads leave out too.
func Kubelet(ctx context.Context, log *slog.Logger) (string, error) {
	paths, err := findPrograms(ctx, log, kubeletProgram)
	return paths[kubeletProgram], err
}

// Helm does the same for helm.
func Helm(ctx context.Context, log *slog.Logger) (string, error) {
	paths, err := findPrograms(ctx, log, helm)
	return paths[helm], err
}

// FetchAll gets every program that is missing, for a caller that is about to leave the network.
func FetchAll(ctx context.Context, log *slog.Logger) error {
	_, err := findPrograms(ctx, log, slices.Sorted(maps.Keys(requirements))...)
	return err
}

func findPrograms(ctx context.Context, log *slog.Logger, names ...string) (map[string]string, error) {
	return finder{log: log, releases: officialReleases}.find(ctx, names...)
}

// finder finds programs, and gets those that are missing.
type finder struct {
	log      *slog.Logger
	releases releases
}

// find returns each program's absolute path.
func (f finder) find(ctx context.Context, names ...string) (map[string]string, error) {
	assets := os.Getenv(assetsVariable)
	if assets != "" && !isFolder(assets) {
		return nil, fmt.Errorf("%s is %s, which is not a folder", assetsVariable, assets)
	}
	paths := map[string]string{}
	for _, name := range names {
		path, err := f.findOne(ctx, name, assets)
		if err != nil {
			return nil, err
		}
		paths[name] = path
	}
	return paths, nil
}

// findOne takes the program in assets, which the user chose; else the first on
// this machine whose version will do; else the cache's, which it gets if it must.
func (f finder) findOne(ctx context.Context, name, assets string) (string, error) {
	chosen := filepath.Join(assets, name)
	if assets != "" && isProgram(chosen) {
		return filepath.Abs(chosen)
	}

	lack := fmt.Errorf("%s is not in %s or on PATH", name, assetsVariable)
	for _, path := range installed(name) {
		lack = checkRequirement(ctx, name, path)
		if lack == nil {
			return path, nil
		}
	}

	bin, err := f.cache(ctx, bundleOf(name))
	if err != nil {
		return "", fmt.Errorf("%w, and getting it failed: %w", lack, err)
	}
	cached := filepath.Join(bin, name)
	if !isProgram(cached) {
		return "", fmt.Errorf("%w, and %s has none", lack, bin)
	}
	return cached, nil
}

// installed lists the programs of a name: the one that `make etcd` built, and then each on PATH.
func installed(name string) []string {
	folders := filepath.SplitList(os.Getenv("PATH"))
	if root, err := cacheFolder(); err == nil {
		folders = slices.Insert(folders, 0, filepath.Join(root, builtFolder))
	}
	var paths []string
	for _, folder := range folders {
		path := filepath.Join(folder, name)
		// Like exec.LookPath, never run what merely lies in the current folder.
		if filepath.IsAbs(path) && isProgram(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func cacheFolder() (string, error) {
	root, err := os.UserCacheDir()
	return filepath.Join(root, "allot"), err
}

// cache returns a folder that holds a bundle. One process fills it while others wait.
func (f finder) cache(ctx context.Context, b *bundle) (string, error) {
	root, err := cacheFolder()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(root, b.folder)
	if err := os.MkdirAll(root, 0o750); err != nil {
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
		return fmt.Errorf("install %s %s or later, or micromamba to get it from conda-forge", b.name, oldestHelm)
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

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
