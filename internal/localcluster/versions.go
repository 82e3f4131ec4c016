package localcluster

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

const (
	oldestKubernetes = "1.34"
	oldestEtcd       = "3.4"
	oldestHelm       = "4.0"
	// soundEtcd is the first from which every etcd tells the API server how far a watch has
	// got. Without that, the API server can end a client's watch with a 504.
	soundEtcd = "3.5.13"

	versionTimeout = 30 * time.Second
)

// requirement is the oldest version of a program that will do, and how to ask for its version.
type requirement struct {
	oldest      string
	versionArgs []string
}

var requirements = map[string]requirement{
	etcd:              {oldestEtcd, []string{"--version"}},
	apiServer:         {oldestKubernetes, []string{"--version"}},
	controllerManager: {oldestKubernetes, []string{"--version"}},
	kubeScheduler:     {oldestKubernetes, []string{"--version"}},
	kubeletProgram:    {oldestKubernetes, []string{"--version"}},
	kubectl:           {oldestKubernetes, []string{"version", "--client"}},
	helm:              {oldestHelm, []string{"version", "--short"}},
}

// checkRequirement says why the program of that name at path will not do.
func checkRequirement(ctx context.Context, name, path string) error {
	found, err := versionOf(ctx, name, path)
	if err != nil {
		return err
	}
	oldest := requirements[name].oldest
	if found.LessThan(version.MustParseGeneric(oldest)) {
		return fmt.Errorf("%s is version %s, and %s or later is needed", path, found, oldest)
	}
	return nil
}

func warnOfOldEtcd(ctx context.Context, log *slog.Logger, path string) {
	found, err := versionOf(ctx, etcd, path)
	if err == nil && found.LessThan(version.MustParseGeneric(soundEtcd)) {
		log.Warn("With this etcd a watch may end with a 504, and must then be opened again. `make etcd` builds a newer one",
			"path", path, "version", found.String())
	}
}

// versionNumber finds "1.34.3" in "Client Version: v1.34.3". Each program gives its own version first.
var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)

func versionOf(ctx context.Context, name, path string) (*version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, requirements[name].versionArgs...)
	// Some wrappers of kubectl call the user's cluster, to choose a version that suits it.
	cmd.Env = append(programEnvironment(), "KUBECONFIG="+os.DevNull)
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s does not tell its version: %w", path, err)
	}
	number := versionNumber.Find(output)
	if number == nil {
		return nil, fmt.Errorf("%s does not tell its version: it says %.80q", path, output)
	}
	return version.ParseGeneric(string(number))
}
