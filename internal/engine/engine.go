package engine

import (
	"maps"
	"slices"
	"time"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// Engine holds the facts and everything derived from them. It is not safe for
// concurrent use. Reporting a fact is cheap and only notes what it disturbed;
// the next pass catches up.
type Engine struct {
	facts
	indexes
	dirty dirty
	passState
	scratch

	books  books
	clock  clock
	rest   rest
	effort effort

	// Each of these rises when something changes, and so dates what was worked out before.
	version      int // with each round
	nodeVersion  int // whenever index is rebuilt
	roomVersion  int // whenever a line that failed may now succeed: see retryAll
	guardVersion int // whenever a guard selects other pods

	serial      int  // numbers shapes, terms, bids and walks over nodes
	noShortCuts bool // for tests: see shortcuts.go
}

// facts is what the caller has reported.
type facts struct {
	settings     model.Settings
	nodes        map[string]*node
	queues       map[string]*queue
	groups       map[model.GroupID]*group
	pods         map[model.PodID]*pod
	guards       map[string][]*guard      // by namespace, sorted by name
	budgets      map[string]*model.Budget // by queue
	topologies   map[string]*topology
	poolFacts    []model.Pool
	policies     []model.Policy // sorted by name
	reservations map[string]*reservation
	inventory    model.Inventory
	moves        []*move // from the groups' Histories
}

// indexes is what follows from the facts, and is kept so that it need not be worked out in each pass.
type indexes struct {
	pools        []*pool          // sorted by name
	index        []*node          // the nodes that have a fact, sorted by name
	formerIndex  []int            // of each of those in the last index; -1 if it is new or has changed
	draining     []*node          // sorted by name
	largestNodes map[string]int64 // the most GPUs that a node has, by pool
	largestCard  int64            // in MiB, of the GPUs that can be shared
	backlogged   roster[*queue]   // those that have lines
	budgeted     []*queue         // those in a tree that have a valid budget
	plans        []*plan          // oldest group first
	standing     []*reservation   // those that are accepted and have yet to end, soonest first
	imminent     []*reservation   // those of them that are due or active
	unanswered   []*reservation   // oldest first

	shapes      map[string]*shape
	filters     map[string]*filter
	terms       map[string]*term
	lines       map[string]*line
	samples     map[string]*sample // by pool
	debugQuotas map[debugUser]*debugQuota
	allowances  map[allowanceKey]*allowance
	ghosts      map[model.Home]*queue

	stockedShapes   int
	labelTopologies map[string]*labelTopology // by label

	byMemory   map[*pod]struct{} // the pods whose charge depends on largestCard
	roaming    groupSet          // those with fallbacks, whose home depends on their pods' nodes
	homeless   groupSet          // those whose home has no queue, so that their ghost depends on their pods' nodes
	semis      groupSet          // the semi-preemptible ones that have room
	holding    groupSet          // those that have room held for them
	overdue    groupSet          // broken gangs whose grace has run out
	expired    groupSet          // those that run and have reached their run limit
	unreported groupSet          // those whose verdict may be news
	maybeIdle  []*device
}

// passState means something only during a pass, or of the last one.
type passState struct {
	now                 time.Time
	out                 model.Decisions
	trial               trial
	sweeping            bool
	sweeps              int     // ever begun
	resignations        int     // of senior groups, ever
	reservationPausedIn int     // the last round in which one was
	windfall            bool    // the last turn left something over for the lines before it
	besideGaps          []*line // those that failed in the last sweep although their pool had the GPUs, in their order
}

// scratch is kept only to save allocating it.
type scratch struct {
	key        key
	candidates []candidate
	quoted     []*pod
	leads      []lead
	surveyed   []prospect
	openNodes  []openNodes // in this round
	allowed    bitset.Set
}

// New returns an engine that knows of nothing yet.
func New(settings model.Settings) *Engine {
	return &Engine{
		facts: facts{
			settings: settings, nodes: map[string]*node{}, queues: map[string]*queue{}, groups: map[model.GroupID]*group{}, pods: map[model.PodID]*pod{},
			guards: map[string][]*guard{}, budgets: map[string]*model.Budget{}, topologies: map[string]*topology{},
			reservations: map[string]*reservation{},
		},
		indexes: indexes{
			shapes: map[string]*shape{}, filters: map[string]*filter{}, terms: map[string]*term{}, lines: map[string]*line{},
			samples: map[string]*sample{}, debugQuotas: map[debugUser]*debugQuota{}, byMemory: map[*pod]struct{}{},
			allowances: map[allowanceKey]*allowance{}, ghosts: map[model.Home]*queue{}, homeless: groupSet{}, semis: groupSet{},
			roaming: groupSet{}, holding: groupSet{}, overdue: groupSet{}, expired: groupSet{}, unreported: groupSet{},
			labelTopologies: map[string]*labelTopology{},
		},
		dirty: dirty{nodes: true},
	}
}

type groupSet map[*group]struct{}

// set puts the group in the set, or takes it out.
func (s groupSet) set(g *group, in bool) {
	if in {
		s[g] = struct{}{}
	} else if len(s) > 0 {
		delete(s, g)
	}
}

// inOrder returns the groups, oldest first.
func (s groupSet) inOrder() []*group { return slices.SortedFunc(maps.Keys(s), compareGroups) }
