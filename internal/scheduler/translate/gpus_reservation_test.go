package translate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyReservationPodsReserve(t *testing.T) {
	const kaiNamespace = "kai-resource-reservation"
	for _, test := range []struct{ namespace, name, app, want string }{
		{"allot", ReservationName("n", "a"), "", "a"},
		{"allot", ReservationName("n", "b"), "", ""},
		{"team", ReservationName("n", "a"), kaiNamespace, ""},
		{kaiNamespace, "gpu-reservation-1", kaiNamespace, "a"},
		{kaiNamespace, "gpu-reservation-1", "notebook", ""},
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: test.namespace, Name: test.name, Labels: map[string]string{"runai-gpu-group": "a", "app": test.app}},
			Spec:       corev1.PodSpec{NodeName: "n"},
		}
		if got := Reserves(pod, "allot"); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
