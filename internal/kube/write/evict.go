package write

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Evict asks once for a pod's eviction. The client's own Evict would sit out a disruption budget's Retry-After, ten times.
func Evict(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, options *metav1.DeleteOptions) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options}
	request := client.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
	for _, stage := range options.DryRun {
		request.Param("dryRun", stage) // which is where admission looks for it
	}
	return request.MaxRetries(0).Body(eviction).Do(ctx).Error()
}
