package server

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	leaseName = "allot"
	// DefaultLease is how long a standby waits for a silent leader.
	DefaultLease = 15 * time.Second
)

// whileLeading waits for the lease, lets the watches catch up, and then serves.
// Losing the lease aborts every write at once.
// On a shutdown the lease is kept until the last write is done, and then handed on.
func (s *server) whileLeading(ctx context.Context, serve func(ctx, abort context.Context, config *rest.Config) error) error {
	host, _ := os.Hostname()
	leading := make(chan context.Context, 1)
	lease := &fence{holds: s.Lease * 2 / 3, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: s.Namespace, Name: leaseName},
		Client:     s.client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
	}}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lease, LeaseDuration: s.Lease, RenewDeadline: lease.holds, RetryPeriod: s.Lease * 2 / 15,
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
		s.Log.Info("leading; catching up")
		err := s.watches.CatchUp(work)
		if err == nil {
			err = serve(work, term, lease.around(s.Config))
		}
		if term.Err() == nil {
			return err
		}
		return errors.New("lost the leader's lease")
	}
}
