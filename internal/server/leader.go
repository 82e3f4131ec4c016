package server

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const leaseName = "allot"

// whileLeading waits for the lease and then serves. Losing the lease aborts every write at once.
// On a shutdown the lease is kept until the last write is done, and then handed on.
func (s *server) whileLeading(ctx context.Context, serve func(ctx, abort context.Context) error) error {
	host, _ := os.Hostname()
	leading := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: s.Namespace, Name: leaseName},
			Client:     s.kube.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
		},
		LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { leading <- term },
			OnStoppedLeading: func() {},
		},
		ReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	over := make(chan struct{})
	go func() { defer close(over); elector.Run(election) }()
	defer func() { resign(); <-over }()

	s.Log.Info("waiting to lead", "lease", s.Namespace+"/"+leaseName)
	select {
	case <-ctx.Done():
		return nil
	case term := <-leading:
		work, stop := context.WithCancel(term)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		if err := serve(work, term); term.Err() == nil {
			return err
		}
		return errors.New("lost the leader's lease")
	}
}
