package suspender

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/controller/grouper"
	"allot.sh/allot/internal/kube"
)

// WarnOfBlock tells a CronJob, if need be, that a workload which Allot has suspended for good keeps it from running.
func WarnOfBlock(ctx context.Context, c *kube.Cluster, workload grouper.Switch, because string) {
	cron, now := workload.Blocks, metav1.Now()
	if cron == nil {
		return
	}
	_, err := c.Kube.CoreV1().Events(cron.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: cron.Name + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: cron.Kind.GroupVersion().String(), Kind: cron.Kind.Kind, Namespace: cron.Namespace, Name: cron.Name, UID: cron.UID,
		},
		Type: corev1.EventTypeWarning, Reason: "BlockedBySuspendedJob",
		Message: fmt.Sprintf("The %s %s was suspended because %s. Under concurrencyPolicy: Forbid, no later run starts until it is deleted or has finished",
			workload.Kind.Kind, workload.Name, because),
		Source: corev1.EventSource{Component: "allot"}, ReportingController: "allot",
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if err != nil {
		c.Log.Warn("cannot warn a CronJob of its suspended Job", "cronjob", cron.Namespace+"/"+cron.Name, "error", err)
	}
}
