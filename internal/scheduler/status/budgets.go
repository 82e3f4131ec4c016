package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	allot "allot.sh/allot/api/allot/v1alpha1"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/chart"
	"allot.sh/allot/internal/scheduler/translate"
)

// A budget's hours move with time alone, so all budgets share one small allowance
// for refreshing them. A change of its condition is written at once.
const (
	allBudgets = "budgets" // the lane's only key

	refreshesPerSecond = 0.4
	refreshBurst       = 6
	minRefresh         = 30 * time.Second
	// A budget whose work runs or waits is refreshed this many times as often as an idle one.
	busyFactor = 10
)

type refreshes struct {
	allowance *rate.Limiter
	last      map[types.UID]written
}

type written struct {
	at   time.Time
	over string // the resourceVersion that the write replaced
}

func newRefreshes() refreshes {
	return refreshes{allowance: rate.NewLimiter(refreshesPerSecond, refreshBurst)}
}

// Budgets notes where every budget stands.
func (r *Reporter) Budgets(standings []model.Standing) {
	r.mu.Lock()
	r.standings = standings
	r.mu.Unlock()
	if len(standings) > 0 {
		r.budgetLane.Mark(allBudgets)
	}
}

// revision is a status that a budget should have.
type revision struct {
	*allot.Budget
	want    allot.BudgetStatus
	urgent  bool
	overdue float64 // orders those that are not urgent
}

func (r *Reporter) syncBudgets(ctx context.Context, _ string) error {
	var errs []error
	for _, v := range r.revisions() {
		patch, err := write.StatusDiff(v.Status, v.want)
		if patch != nil && (v.urgent || r.refreshes.allowance.Allow()) {
			if v.Status.Conditions == nil { // a figure of zero is no difference, yet should be shown
				patch, err = write.WholeStatus(v.want)
			}
			if err = cmp.Or(err, r.budgetLane.Pace.Wait(ctx)); err == nil {
				_, err = r.Cluster.BudgetClient().Patch(ctx, v.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
			}
			if err == nil {
				r.refreshes.last[v.UID] = written{time.Now(), v.ResourceVersion}
			}
		}
		if err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("budget %s: %w", v.Name, err))
		}
	}
	return errors.Join(errs...)
}

// revisions returns those that are due, the most overdue first.
func (r *Reporter) revisions() (due []revision) {
	r.mu.Lock()
	standings := make(map[string]*model.Standing, len(r.standings))
	for i := range r.standings {
		standings[r.standings[i].Queue] = &r.standings[i]
	}
	r.mu.Unlock()
	budgets, holdings := r.Cluster.Budgets.List(), chart.HoldingsIn(r.Cluster.Queues.List())
	funders, kept := holdings.Funders(budgets), map[types.UID]written{}
	for _, budget := range budgets {
		last := r.refreshes.last[budget.UID]
		kept[budget.UID] = last
		covered := holdings.Covered(budget.Name, budget.Spec.Scope)
		own, known := standingsOf(budget, covered, funders, standings)
		// Either the watch or the engine may be behind, and will be asked again when it has caught up.
		if !known || last.over == budget.ResourceVersion {
			continue
		}
		have, age := &budget.Status, time.Since(last.at)
		v := revision{Budget: budget, overdue: age.Seconds(), want: sum(budget, own)}
		valid := metav1.Condition{Type: allot.ConditionValid, Status: metav1.ConditionFalse, ObservedGeneration: budget.Generation}
		switch {
		case len(own) > 0:
			valid = jointValidity(own, budget.Generation)
		case len(covered) > 0:
			valid.Reason = allot.ReasonSuperseded
			valid.Message = fmt.Sprintf("The Budget has no effect: others fund its queues, as the Budget %s does %s", funders[covered[0]].Name, covered[0])
		default:
			valid.Reason, valid.Message = r.whyNoQueue("Budget", budget.Name, budget.Spec.Scope)
		}
		v.urgent = meta.SetStatusCondition(&v.want.Conditions, valid) || !slices.Equal(v.want.Queues, have.Queues)
		if v.want.OwedHours != have.OwedHours || v.want.UsedHours != have.UsedHours || v.want.FreeHours != have.FreeHours {
			v.overdue *= busyFactor
		}
		if v.urgent || age >= minRefresh {
			due = append(due, v)
		}
	}
	r.refreshes.last = kept
	slices.SortStableFunc(due, func(a, b revision) int { return cmp.Or(cmp.Compare(b.overdue, a.overdue), cmp.Compare(a.Name, b.Name)) })
	return due
}

// standingsOf returns those of the queues that a budget funds, if the engine knows the budget as it is now.
func standingsOf(budget *allot.Budget, covered []string, funders map[string]*allot.Budget, all map[string]*model.Standing) (own []*model.Standing, known bool) {
	fact := translate.Budget(budget)
	for _, queue := range covered {
		switch s := all[queue]; {
		case funders[queue] != budget:
		case s == nil || s.Percent != fact.Percent || s.Problem != fact.Problem:
			return nil, false
		default:
			own = append(own, s)
		}
	}
	return own, true
}

// sum returns a budget's status with the hours of all its queues, and with the conditions that it has.
func sum(budget *allot.Budget, own []*model.Standing) allot.BudgetStatus {
	var all model.Standing
	var queues []string
	for _, s := range own {
		all.Allotted, all.Owed, all.Used, all.Free = all.Allotted+s.Allotted, all.Owed+s.Owed, all.Used+s.Used, all.Free+s.Free
		all.Ratio, queues = max(all.Ratio, s.Ratio), append(queues, s.Queue)
	}
	if len(own) > 1 && all.Allotted > 0 {
		all.Ratio = min(all.Ratio, all.Used/all.Allotted)
	}
	if _, named := chart.OwnerIn(budget.Spec.Scope); !named {
		queues = nil
	}
	return allot.BudgetStatus{
		AllottedHours: rounded(all.Allotted), OwedHours: rounded(all.Owed), UsedHours: rounded(all.Used), FreeHours: rounded(all.Free),
		Standing: rounded(all.Ratio), Queues: queues, Conditions: slices.Clone(budget.Status.Conditions),
	}
}

// jointValidity is that of the first queue in which something is amiss, if there is one.
func jointValidity(own []*model.Standing, generation int64) (c metav1.Condition) {
	for _, s := range own {
		if c = validity(s, generation); c.Status == metav1.ConditionTrue {
			continue
		}
		if len(own) > 1 {
			c.Message = fmt.Sprintf("For queue %s: %s", s.Queue, c.Message)
		}
		break
	}
	return c
}

func rounded(figure float64) float64 { return math.Round(figure*100) / 100 }

func validity(s *model.Standing, generation int64) metav1.Condition {
	c := metav1.Condition{Type: allot.ConditionValid, Status: metav1.ConditionFalse, ObservedGeneration: generation}
	switch siblings := math.Round(s.Siblings*1e6) / 1e6; {
	case s.Problem != "":
		c.Reason, c.Message = allot.ReasonInvalidSpec, fmt.Sprintf("The Budget has no effect: %.1000s", s.Problem)
	case s.NoQueue:
		c.Reason, c.Message = allot.ReasonQueueDoesNotExist, fmt.Sprintf("The Budget has no effect: there is no valid Queue called %s", s.Queue)
	case siblings > 100:
		c.Reason = allot.ReasonOver100Percent
		c.Message = fmt.Sprintf("It and its siblings add up to %g%%, so its %g%% counts as %g%%", siblings, s.Percent, rounded(s.Percent*100/siblings))
	default:
		c.Status, c.Reason = metav1.ConditionTrue, allot.ReasonApplied
	}
	return c
}
