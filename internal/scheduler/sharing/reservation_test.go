package sharing

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

type patchRecorder struct {
	corev1client.PodInterface
	patch string
}

func (p *patchRecorder) Patch(_ context.Context, _ string, _ types.PatchType, patch []byte, _ metav1.PatchOptions, _ ...string) (*corev1.Pod, error) {
	p.patch = string(patch)
	return &corev1.Pod{}, nil
}

func TestPublish(t *testing.T) {
	const published = `{"metadata":{"annotations":{"run.ai/reserve_for_gpu_index":"GPU-12ab-3"}}}`
	for _, test := range []struct{ variable, smi, want string }{
		{"GPU-12ab-3", "exit 1", published},
		{"0", "echo GPU-12ab-3", published},
		{"all", "echo GPU-1; echo GPU-2", "not one UUID"},
		{"void", "exit 9", `is "void", and nvidia-smi failed`},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\n"+test.smi), 0o700); err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", dir)
		t.Setenv(visibleDevices, test.variable)
		var pods patchRecorder
		err := Publish(t.Context(), &pods, "p")
		got := pods.patch
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
