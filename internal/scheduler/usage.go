package scheduler

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/setup"
)

const (
	// Budgets and drains are looked at no more often than standingsInterval and,
	// while there is a budget, at least every standingsRefresh: time alone moves it.
	standingsInterval = time.Second
	standingsRefresh  = 15 * time.Second
	// handOverTimeout is how long a shutdown waits for its last records to be written.
	handOverTimeout = 5 * time.Second
)

// takeOver gives the engine what earlier ones have stored, and what has happened since.
func (s *Scheduler) takeOver() {
	past := s.keeper.Open(time.Now())
	var corrected []model.GroupID
	if !past.Through.IsZero() {
		past.Ended, corrected = s.mirror.Outage(past.Through)
	}
	s.engine.RestoreUsage(past)
	s.Recorder.TakeOver(past.Through)
	s.inbox.Drain()
	for _, id := range corrected {
		if history := s.engine.History(id); !history.Counted.IsZero() {
			s.Reporter.History(id, history)
		}
	}
}

// publishSetup lets commands elsewhere judge as this scheduler does.
func (s *Scheduler) publishSetup(ctx context.Context) {
	flags := setup.Setup{Names: s.Names, Namespace: s.Namespace, Settings: s.Settings, DrainOn: s.DrainOn, RestrictNodes: s.RestrictNodes}
	stored, err := flags.ConfigMap()
	if err == nil {
		_, err = s.Cluster.Kube.CoreV1().ConfigMaps(s.Namespace).Apply(ctx, stored, metav1.ApplyOptions{FieldManager: "allot", Force: true})
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("cannot publish the settings, so `allot why` will assume the defaults", "error", err)
	}
}

// handOver stores what the next scheduler needs, unless the lease has been lost.
func (s *Scheduler) handOver(abort context.Context) {
	if abort.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(abort, handOverTimeout)
	defer cancel()
	s.engine.Pass(time.Now().Round(0)) // only to bring the ledger up to now: its decisions are dropped
	s.Recorder.Read(s.engine.TakeReadings())
	s.keeper.Save(ctx, s.engine.Usage(s.keeper.From()))
	s.Reporter.FlushHistories(ctx)
}

// reportStandings hands the reporter budgets, drains and reservations, and returns when to do so again; zero for after the next change.
func (s *Scheduler) reportStandings(now time.Time) time.Time {
	if now.Sub(s.standingsAt).Abs() < standingsInterval {
		return now.Add(standingsInterval)
	}
	s.standingsAt = now
	standings := s.engine.Standings()
	s.Reporter.Budgets(standings)
	s.Reporter.Drains(s.engine.Drains(), &s.DrainOn)
	for _, b := range s.engine.Bookings() { // a pass announces no change in their use, nor in their conflicts
		s.reportBooking(b)
	}
	if len(standings) == 0 {
		return time.Time{}
	}
	return now.Add(standingsRefresh)
}
