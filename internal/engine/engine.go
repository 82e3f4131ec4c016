package engine

import (
	"time"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/engine/fairshare"
	"allot.sh/allot/internal/model"
)

// Engine holds the facts and everything derived from them. It is not safe for
// concurrent use. Reporting a fact is cheap and only notes what it disturbed;
// the next pass catches up.
type Engine struct {
	settings model.Settings
	now      time.Time       // of the current or last pass
	out      model.Decisions // of the current pass

	nodes      map[string]*node
	queues     map[string]*queue
	groups     map[model.GroupID]*group
	pods       map[model.PodID]*pod
	guards     map[string][]*guard      // by namespace, sorted by name
	budgets    map[string]*model.Budget // by queue
	topologies map[string]*topology
	poolFacts  []model.Pool
	inventory  model.Inventory
	pools      []*pool // sorted by name

	index       []*node             // the nodes that have a fact, sorted by name
	nodeVersion int                 // rises whenever index is rebuilt
	largestCard int64               // in MiB, of the GPUs that can be shared
	byMemory    map[*pod]struct{}   // the pods whose charge depends on that
	roaming     map[*group]struct{} // the groups with fallbacks, whose home depends on their pods' nodes

	leaves       []*queue // of all the trees
	budgeted     []*queue // those in a tree that have a valid budget
	books        books
	debuggers    map[debuggerName]*debugger
	plans        []*plan          // oldest group first
	largestNodes map[string]int64 // the most GPUs that a node has, by pool
	draining     []*node          // sorted by name

	shapes  map[string]*shape
	filters map[string]*filter
	terms   map[string]*term
	lines   map[string]*line

	// What the next pass must catch up with.
	nodesChanged, queuesChanged bool
	sharesStale                 bool
	disturbed                   bool // something has changed, and been caught up with
	roomFreed                   bool // any blocked line may now start
	claimsChanged               bool // a blocked line may now have victims
	windfall                    bool // the last claim freed more than it took
	resignations                int  // of senior groups, ever
	touched                     []*group

	holding   map[*group]struct{}
	robbed    map[*group]int // how often each has lost holds in the current pass
	moves     []*move
	maybeIdle []*device
	overdue   []*group // broken gangs whose grace has run out
	expiring  []*group // those that run and have reached their run limit

	survey survey
	clock  clock
	rest   rest
	trial  trial

	guardVersion int
	version      int // rises with each pass that saw a change
	unreported   map[*group]struct{}

	serial int // numbers shapes, terms, queues and searches

	// Scratch space, kept to save allocating it.
	key        key
	claims     []fairshare.Claim
	candidates []candidate
	quoted     []*pod
	allowed    bitset.Set
}

// New returns an engine that knows of nothing yet.
func New(settings model.Settings) *Engine {
	return &Engine{
		settings: settings,
		nodes:    map[string]*node{}, queues: map[string]*queue{}, groups: map[model.GroupID]*group{}, pods: map[model.PodID]*pod{},
		guards: map[string][]*guard{}, topologies: map[string]*topology{}, byMemory: map[*pod]struct{}{}, roaming: map[*group]struct{}{},
		shapes: map[string]*shape{}, filters: map[string]*filter{}, terms: map[string]*term{}, lines: map[string]*line{},
		holding: map[*group]struct{}{}, robbed: map[*group]int{}, unreported: map[*group]struct{}{},
		budgets: map[string]*model.Budget{}, debuggers: map[debuggerName]*debugger{},
		nodesChanged: true,
	}
}
