package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"allot.sh/allot/internal/localcluster/clustertest"
)

// TestUpTour types the commands that `allot up` suggests.
func TestUpTour(t *testing.T) {
	clustertest.SkipIfQuick(t)
	ctx, interrupt := context.WithCancel(t.Context())
	output, stdout := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer close(status)
		defer stdout.Close()
		status <- run(ctx, []string{"up"}, nil, stdout, t.Output())
	}()
	t.Cleanup(func() { <-status })
	defer interrupt()
	tour, dashboard := readTour(t, output)

	tour.await(t, "get nodes", "simulated-rack", 8)
	tour.await(t, "get queues", "interns", 1)
	tour.await(t, "get pods", "Running", 11)
	tour.await(t, "get podgroups -o wide", "OverLimit", 1)
	address, token, _ := strings.Cut(dashboard, "/#token=")
	awaitPage(t, address+"/api/overview", token, `"reason":"OverLimit"`)
	awaitPage(t, address+"/api/overview", "", "open the address that Allot printed")
	tour.await(t, "patch queue", "patched", 1)
	tour.await(t, "get pods", "Pending", 0)

	interrupt()
	if got := <-status; got != 0 {
		t.Errorf("the exit status after Ctrl-C is %d", got)
	}
	if _, err := os.Stat(strings.TrimPrefix(tour[0], "export KUBECONFIG=")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the kubeconfig outlived the cluster: %v", err)
	}
}

func TestUpRefusesABadNodeCount(t *testing.T) {
	var stderr strings.Builder
	status := run(t.Context(), []string{"up", "--nodes", "0"}, nil, io.Discard, &stderr)
	if want := "allot: --nodes is 0: it must be from 1 to 10000\n"; status != 1 || stderr.String() != want {
		t.Errorf("got status %d and %q, want 1 and %q", status, stderr.String(), want)
	}
}

// upTour holds the suggested commands. The first sets KUBECONFIG.
type upTour []string

func readTour(t *testing.T, output io.Reader) (tour upTour, dashboard string) {
	t.Helper()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if command, ok := strings.CutPrefix(lines.Text(), "  "); ok {
			tour = append(tour, command)
		} else if address, ok := strings.CutPrefix(lines.Text(), "Dashboard: "); ok {
			dashboard = address
		} else if strings.HasPrefix(lines.Text(), "Ctrl-C") {
			return tour, dashboard
		}
	}
	t.Fatal("allot up ended before it was ready")
	return nil, ""
}

func awaitPage(t *testing.T, address, token, text string) {
	t.Helper()
	clustertest.Eventually(t, func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), text) {
			return fmt.Errorf("want %s from %s: %s", text, address, body)
		}
		return nil
	})
}

// await runs the suggested command with those words until it prints text count times.
func (tour upTour) await(t *testing.T, words, text string, count int) {
	t.Helper()
	for _, command := range tour {
		if !strings.Contains(command, words) {
			continue
		}
		script := fmt.Sprintf("%s; %s --cache-dir %s", tour[0], command, shellquote.Join(t.TempDir()))
		clustertest.Eventually(t, func() error {
			output, err := exec.CommandContext(t.Context(), "sh", "-c", script).CombinedOutput()
			if err != nil || strings.Count(string(output), text) != count {
				return errors.Join(err, fmt.Errorf("want %q %d times from %s:\n%s", text, count, command, output))
			}
			return nil
		})
		return
	}
	t.Fatalf("no suggestion has %q: %q", words, tour)
}
