// Package charttest lets tests install Allot's chart as a user would, with the real helm and kubectl.
package charttest

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
)

// Image is what the chart's pods run, unless a test says otherwise.
const Image = "localhost/allot:1"

// Chart returns the chart's folder, which it looks for upwards from that of the package under test.
func Chart() string {
	dir, _ := os.Getwd()
	for ; ; dir = filepath.Dir(dir) {
		chart := filepath.Join(dir, "deploy", "helm", "allot")
		if _, err := os.Stat(chart); err == nil || dir == filepath.Dir(dir) {
			return chart
		}
	}
}

// Release returns the arguments with which helm installs, upgrades or renders the chart.
func Release(verb, namespace string, values ...string) []string {
	repository, tag, _ := strings.Cut(Image, ":")
	args := []string{verb, "allot", Chart(), "--namespace", namespace,
		"--set-json", fmt.Sprintf("global.image.repository=%q,global.image.tag=%q", repository, tag)}
	for _, value := range values {
		args = append(args, "--set-json", value)
	}
	return args
}

// Program is helm or kubectl, pointed at one cluster.
type Program struct {
	path string
	env  []string
}

// Helm returns a helm that has no settings but the kubeconfig, which may be empty.
func Helm(t testing.TB, kubeconfig string) Program { return find(t, localcluster.Helm, kubeconfig) }

// Kubectl does the same for kubectl.
func Kubectl(t testing.TB, kubeconfig string) Program {
	return find(t, localcluster.Kubectl, kubeconfig)
}

func find(t testing.TB, lookUp func(context.Context, *slog.Logger) (string, error), kubeconfig string) Program {
	t.Helper()
	clustertest.SkipIfQuick(t)
	path, err := lookUp(t.Context(), slog.New(slog.NewTextHandler(t.Output(), nil)))
	if err != nil {
		t.Fatal(err)
	}
	return Program{path, []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH"), "KUBECONFIG=" + kubeconfig}}
}

// Try returns the program's standard output. An error has its standard error.
func (p Program) Try(ctx context.Context, stdin string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, p.path, args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = p.env, strings.NewReader(stdin), &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(p.path), strings.Join(args, " "), err, stderr.String())
	}
	return string(output), err
}

// Run returns the program's standard output, and ends the test if it fails.
func (p Program) Run(t testing.TB, args ...string) string {
	t.Helper()
	output, err := p.Try(t.Context(), "", args...)
	if err != nil {
		t.Fatal(err, output)
	}
	return output
}

// Apply has kubectl apply manifests.
func (p Program) Apply(t testing.TB, manifests string) {
	t.Helper()
	if _, err := p.Try(t.Context(), manifests, "apply", "--filename=-"); err != nil {
		t.Fatal(err)
	}
}
