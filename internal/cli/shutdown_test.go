package cli

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
)

const unusedKubeconfig = `
clusters: [{name: c, cluster: {server: "http://127.0.0.1:0"}}]
contexts: [{name: c, context: {cluster: c}}]
current-context: c
`

func TestStoppingACommandAsItStartsIsNoFailure(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("kubeconfig", []byte(unusedKubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", "kubeconfig")
	t.Setenv("NVIDIA_VISIBLE_DEVICES", "")
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for args, want := range map[string]int{
		"serve --listen :0":  0,
		"reserve-gpu ns pod": 0,
		"get queues --watch": 0,
		// One that ends by itself has not done what was asked.
		"get queues": 1,
	} {
		var stderr strings.Builder
		if status := run(stopped, strings.Fields(args), nil, io.Discard, &stderr); status != want {
			t.Errorf("%s exits with %d, want %d: %s", args, status, want, stderr.String())
		}
	}
}
