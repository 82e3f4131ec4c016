package translate

import (
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
)

const (
	reservationPrefix = "gpu-reservation-"
	// kaiReservations is the namespace of KAI's reservation pods, and also their app label.
	kaiReservations = "kai-resource-reservation"
)

// ReservationName names the pod that takes a shared GPU from the kubelet.
// It depends on the device alone, so the API server lets no device have two.
func ReservationName(node, device string) string {
	sum := sha256.Sum256([]byte(node + "/" + device))
	return fmt.Sprintf("%s%x", reservationPrefix, sum[:8])
}

// Reserves returns the shared device that a pod takes from the kubelet, or "" if it is no reservation pod.
func Reserves(pod *corev1.Pod, allotNamespace string) string {
	device, node := pod.Labels[api.GPUGroupLabel], pod.Spec.NodeName
	if device == "" || node == "" {
		return ""
	}
	allots := pod.Namespace == allotNamespace && pod.Name == ReservationName(node, device)
	if allots || IsKAIReservation(pod) {
		return device
	}
	return ""
}

// IsKAIReservation reports whether a pod is one of KAI's reservation pods.
func IsKAIReservation(pod *corev1.Pod) bool {
	return pod.Namespace == kaiReservations && pod.Labels["app"] == kaiReservations && strings.HasPrefix(pod.Name, reservationPrefix)
}
