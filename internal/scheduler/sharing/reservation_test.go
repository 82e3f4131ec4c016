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

func TestOnlyReservationPodsReserve(t *testing.T) {
	s := &Sharing{Options: Options{Namespace: "allot"}}
	for _, test := range []struct{ namespace, name, app, want string }{
		{"allot", reservationName("n", "a"), "", "a"},
		{"allot", reservationName("n", "b"), "", ""},
		{"team", reservationName("n", "a"), kaiNamespace, ""},
		{kaiNamespace, "gpu-reservation-1", kaiNamespace, "a"},
		{kaiNamespace, "gpu-reservation-1", "notebook", ""},
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: test.namespace, Name: test.name, Labels: map[string]string{"runai-gpu-group": "a", "app": test.app}},
			Spec:       corev1.PodSpec{NodeName: "n"},
		}
		if got := s.Reserves(pod); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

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
