package engine

import (
	"slices"
	"strings"
	"time"

	"allot.sh/allot/internal/model"
)

// A new reservation is accepted or refused at once, and for good.

const (
	// lateBooking is how long before its creation a reservation may start, so that "now" will do.
	lateBooking = time.Minute
	// nameWait is how long after its creation a reservation waits for its queue or topology, which may have been applied together with it.
	nameWait = 3 * time.Second
	// maxStartsTried bounds the search for the earliest start, in which each minute at which something ends is tried.
	maxStartsTried = 2000
	// maxNamed bounds the jobs or queues that a conflict names.
	maxNamed = 3
)

// request is a reservation that is being answered.
type request struct {
	*Engine
	*reservation
	among     []*node // a queue's prospects are sought
	prospects []prospect
	gpus      int64  // that a queue needs
	best      supply // for those, at its start
}

// awaitsNames reports whether the reservation's answer is put off, since something that it names may be on its way.
func (e *Engine) awaitsNames(r *reservation) bool {
	lacksQueue, lacksTopology := !r.isMaintenance() && r.queue == nil, r.Within.Topology != "" && e.topologies[r.Within.Topology] == nil
	until := r.Created.Add(nameWait)
	if (!lacksQueue && !lacksTopology) || r.Name == trialName || e.hasCome(until) {
		return false
	}
	e.retryAt(until)
	return true
}

func (e *Engine) answer(r *reservation) {
	e.announce(r)
	r.longestLead = e.longestGrace() + deviceRelease
	q := request{Engine: e, reservation: r}
	if r.queue != nil {
		q.among = e.idealNodes(r)
	}
	if conflict := q.survey(); conflict.Kind != 0 {
		r.Refused, r.conflicts = true, []model.Conflict{conflict}
		return
	}
	r.conflicts = q.findConflicts()
	if len(r.conflicts) == 0 {
		q.accept()
		return
	}
	r.Refused, r.earliest = true, e.earliestStart(r)
}

// survey finds the prospects, or else a conflict that no other start would mend.
func (q *request) survey() model.Conflict {
	r, problem := q.reservation, q.Problem
	switch {
	case problem != "":
	case !r.End.After(r.Start):
		problem = "its end is not after its start"
	case r.isMaintenance():
		q.prospects = q.prospectsOfMaintenance(r, q.selectedBy(r))
	case r.queue == nil:
		return model.Conflict{Kind: model.UnknownQueue, Text: r.Queue}
	default:
		q.prospects, problem = q.prospectsAmong(r, q.among)
		q.measure()
	}
	switch {
	case problem != "":
		return model.Conflict{Kind: model.InvalidReservation, Text: problem}
	case len(q.prospects) == 0:
		return model.Conflict{Kind: model.TooFewGPUs}
	}

	// A gang's victims all go at once, so each must yield in time for the slowest.
	var longest time.Duration
	for i := range q.prospects {
		longest = max(longest, q.prospects[i].clearing)
	}
	for i := range q.prospects {
		q.prospects[i].clearing = longest
	}
	return model.Conflict{}
}

func (q *request) measure() {
	if q.gpus = q.GPUs; q.gpus == 0 {
		for _, s := range q.supplies(q.prospects, q.Start) {
			q.gpus = max(q.gpus, s.all)
		}
	}
}

func (n *node) healthyGPUs() int64 {
	if n.fact().Closed() != "" {
		return 0
	}
	return n.Capacity()[model.GPU]
}

func (q *request) findConflicts() (conflicts []model.Conflict) {
	switch {
	case q.Start.Before(q.Created.Add(-lateBooking)) || q.hasCome(q.End):
		return []model.Conflict{{Kind: model.StartHasPassed}}
	case q.isMaintenance():
		return q.conflictsOfMaintenance()
	}
	q.best = q.bestSupply(q.prospects, q.Start, q.gpus)
	if q.best.onTime < q.gpus {
		conflicts = q.conflictsIn(q.best, q.prospects, q.gpus)
	}
	if left, owed := q.leftByGuarantees(q.Start); left < q.gpus && len(owed) > 0 && q.best.all >= q.gpus {
		names := strings.Join(owed[:min(len(owed), maxNamed)], ", ")
		conflicts = append(conflicts, model.Conflict{Kind: model.OtherQueuesGuarantee, GPUs: max(0, left), Text: names})
	}
	return conflicts
}

// conflictsOfMaintenance first moves the queues' reservations that are in its way, if nothing else is.
func (q *request) conflictsOfMaintenance() []model.Conflict {
	conflicts := q.conflictsAmong(q.prospects)
	workIsClear := !slices.ContainsFunc(q.prospects, func(p prospect) bool { return !p.isClearBy(q.Start) })
	if len(conflicts) > 0 && workIsClear && q.moveRivals() {
		return nil
	}
	return conflicts
}

// moveRivals finds other nodes for all the queues' reservations that some maintenance would meet, or for none.
func (q *request) moveRivals() bool {
	before := map[*reservation][]string{}
	for _, other := range q.standing {
		sharesNodes := slices.ContainsFunc(other.nodes, func(n *node) bool { return q.Selects(&n.Node) })
		if !sharesNodes || !q.meets(other, q.Start, q.End) {
			continue
		}
		moved := !q.hasCome(other.Grant.Due) && other.queue != nil
		if moved {
			before[other] = other.Grant.Nodes
			q.mendGrant(other, q.reservation)
			moved = other.short == 0 && q.isClearWhenDue(other)
		}
		if !moved {
			for r, nodes := range before {
				q.grant(r, nodes)
				r.unproved = true
			}
			return false
		}
	}
	return true
}

// isClearWhenDue reports whether all the work on a reservation's nodes could be evicted when that is due, and be gone by its start.
func (e *Engine) isClearWhenDue(r *reservation) bool {
	return !slices.ContainsFunc(r.nodes, func(n *node) bool {
		p := e.prospect(r, n)
		return p.yields.After(r.Grant.Due) || p.clearing > r.lead()
	})
}

func (q *request) accept() {
	chosen := q.prospects
	if !q.isMaintenance() {
		chosen = q.choose(q.prospects, q.best.domain, q.gpus)
	}
	due := q.Start.Add(-q.longestLead)
	for i := range chosen {
		due = model.Later(due, chosen[i].yields)
	}
	due = roundUp(model.Later(due, q.now), time.Second) // as it is stored
	q.Grant = model.Grant{Nodes: namesOf(nodesOf(chosen)), GPUs: q.gpus, Due: model.Sooner(due, q.Start)}
}

// longestGrace returns the longest that any evicted pod may be given to stop.
func (e *Engine) longestGrace() time.Duration {
	longest := model.DefaultMaxGrace
	for _, p := range e.policies {
		if p.MaxGrace != nil {
			longest = max(longest, *p.MaxGrace)
		}
	}
	return longest
}

// earliestStart returns the first whole minute, or end of another reservation, after its own start at which one would be accepted.
func (e *Engine) earliestStart(r *reservation) time.Time {
	after := model.Later(r.Start, e.now)
	later := *r
	later.Start = after.Add(time.Second)
	later.End = later.Start.Add(r.End.Sub(r.Start))
	q := request{Engine: e, reservation: &later}
	if r.queue != nil {
		q.among = r.queue.pool.nodes
	}
	q.survey()

	starts := []time.Time{roundUp(later.Start, time.Minute)}
	for i := range q.prospects {
		starts = append(starts, roundUp(q.prospects[i].clears(), time.Minute))
	}
	for _, other := range e.standing {
		start := other.End
		if other.isMaintenance() {
			start = roundUp(start.Add(r.longestLead), time.Minute)
		}
		starts = append(starts, start)
	}
	starts = slices.DeleteFunc(starts, func(start time.Time) bool { return !start.After(after) })
	slices.SortFunc(starts, time.Time.Compare)
	starts = slices.CompactFunc(starts, time.Time.Equal)
	if i := slices.IndexFunc(starts[:min(len(starts), maxStartsTried)], q.couldStartAt); i >= 0 {
		return starts[i]
	}
	return time.Time{}
}

func (q *request) couldStartAt(start time.Time) bool {
	if q.isMaintenance() {
		return !slices.ContainsFunc(q.prospects, func(p prospect) bool { return !q.couldHave(&p, start) })
	}
	if q.bestSupply(q.prospects, start, q.gpus).onTime < q.gpus {
		return false
	}
	left, owed := q.leftByGuarantees(start)
	return left >= q.gpus || len(owed) == 0
}
