package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"allot.sh/allot/internal/model"
)

// TestOperators plays operators that make pods in stages, replace them late, finish and delete them, and resize.
// No gang that has its running minimum is cleaned up, none starts in part, and once left alone they all finish.
func TestOperators(t *testing.T) {
	for seed := range rounds() {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			s := stage{world: newWorld(), author: author{Rand: rand.New(rand.NewPCG(uint64(seed), 3))}, t: t}
			s.onPass = s.watch
			s.do("node a copies=2 label=rack:a")
			s.do("node b copies=2 label=rack:b")
			for _, name := range []string{"p", "q"} {
				s.do("queue %s quota=%s", name, s.oneOf("0", "8", "16"))
			}
			for range 25 {
				s.disturb()
				s.tick()
			}
			for range 150 {
				s.finishInitializers()
				s.operators = slices.DeleteFunc(s.operators, s.isDone)
				if len(s.operators) == 0 {
					return
				}
				s.tick()
			}
			t.Fatalf("%s never finishes:\n%s", s.operators[0].name, s.script)
		})
	}
}

// stage is a world with operators. They act through commands, so that a failure prints a script.
type stage struct {
	*world
	author
	t         *testing.T
	script    string
	operators []*operator
}

type operator struct {
	name     string
	roles    []*role
	resizes  bool
	nearRack bool          // followers must be in their leader's rack
	lag      time.Duration // before it makes a pod
}

// role is some equal members of a gang.
type role struct {
	leaf       string
	size, gpus int
	leads      bool
	leader     *role // its pods exist only while this one's has a node
	after      *role // they are made once this one has finished

	finished int
	begun    bool
	short    time.Time // since when it has lacked pods
	owed     int       // the members that it has had, or has made to follow, in this run
}

func (s *stage) do(format string, args ...any) {
	transcript, err := s.play(fmt.Sprintf(format, args...) + "\n")
	if s.script += transcript; err != nil {
		s.t.Fatalf("%v, after:\n%s", err, s.script)
	}
}

func (s *stage) submit() {
	o := &operator{name: "j" + strconv.Itoa(len(s.operators)), lag: time.Duration(s.IntN(3)) * 10 * time.Second}
	gpus := 2 << s.IntN(3)
	size := 2 + s.IntN(min(3, 16/gpus-1)) // so that they fit one rack
	leader := func(leaf string) *role { return &role{leaf: leaf, size: 1, gpus: gpus, leads: true} }
	followers := func(leaf string, of *role) *role { return &role{leaf: leaf, size: size - 1, gpus: gpus, leader: of} }
	var shape string
	switch first := leader(""); s.IntN(6) {
	case 0, 1: // a Job, or a Ray cluster
		o.roles, o.resizes = []*role{{size: size, gpus: gpus}}, s.IntN(2) == 0
		shape = fmt.Sprintf("min=%d", size)
	case 2: // a JobSet with an initializer
		first.leaf = "init"
		o.roles = []*role{first, {leaf: "train", size: size, gpus: gpus, after: first}}
		shape = fmt.Sprintf("min=1 subgroup=init:1 subgroup=train:%d", size)
	case 3: // a JobSet with a rack for each job
		x, y := leader("x"), leader("y")
		o.roles, o.nearRack = []*role{x, y, followers("x", x), followers("y", y)}, true
		shape = fmt.Sprintf("min=2 subgroup=x:%d subgroup=y:%[1]d followers=:%d own-leader follow-within=rack", size, gpus)
	case 4: // a LeaderWorkerSet
		first.leaf = "leader"
		o.roles, o.nearRack = []*role{first, followers("workers", first)}, true
		shape = fmt.Sprintf("min=2 subgroup=leader:1 subgroup=workers:%d followers=workers:%d follow-within=rack", size-1, gpus)
	default: // Spark
		o.roles = []*role{first, {size: 1, gpus: gpus, leader: first}}
		shape = fmt.Sprintf("min=1 followers=:%d own-leader at-least=1", gpus)
	}
	s.do("job %s queue=%s priority=%d pods=0 %s", o.name, s.oneOf("p", "q"), s.IntN(2), shape)
	s.operators = append(s.operators, o)
}

// members returns the pods of a role that are not terminating, and that a test accepts.
func (s *stage) members(o *operator, r *role, accepts func(*pod) bool) []*pod {
	return slices.DeleteFunc(inOrder(s.pods), func(p *pod) bool {
		return string(p.Group) != o.name || p.Subgroup != r.leaf || p.Leader != r.leads || !p.Deadline.IsZero() || !accepts(p)
	})
}

func unfinished(p *pod) bool { return p.Phase != model.Succeeded }

func (s *stage) disturb() {
	if len(s.operators) == 0 || (len(s.operators) < 6 && s.IntN(3) == 0) {
		s.submit()
		return
	}
	o := s.operators[s.IntN(len(s.operators))]
	r := o.roles[s.IntN(len(o.roles))]
	running := s.members(o, r, (*pod).running)
	switch event := s.IntN(6); {
	case event == 0:
		s.do("restart")
	case o.resizes && event <= 3:
		s.resize(o, r, 1+s.IntN(4))
	case len(running) == 0:
	case event <= 3 && len(o.roles) == 1, event <= 3 && r.leaf == "init":
		s.complete(r, running[0])
	default:
		s.do("%s %s", s.oneOf("crash", "delete"), running[len(running)-1].Name)
	}
}

func (s *stage) resize(o *operator, r *role, size int) {
	r.size, r.owed = size, min(r.owed, size)
	s.do("edit %s min=%d", o.name, size)
	for i, p := range s.members(o, r, unfinished) {
		if i >= size {
			s.do("delete %s", p.Name)
		}
	}
}

// complete has a member succeed. Its pod may then be deleted.
func (s *stage) complete(r *role, p *pod) {
	r.finished++
	s.do("succeed %s", p.Name)
	if s.IntN(2) == 0 {
		s.do("%s\ndelete %s", s.oneOf("run", "# at once"), p.Name)
	}
}

func (s *stage) tick() {
	for _, o := range s.operators {
		for _, r := range o.roles {
			s.reconcileRole(o, r)
		}
	}
	s.do("run 10s")
}

func (s *stage) reconcileRole(o *operator, r *role) {
	options := ""
	if r.leads {
		options = "leader"
	}
	if r.after != nil && r.after.finished == 0 {
		return
	}
	if r.leader != nil {
		leaders := s.members(o, r.leader, (*pod).running)
		if len(leaders) == 0 {
			for _, p := range s.members(o, r, unfinished) {
				s.do("delete %s", p.Name)
			}
			return
		}
		if o.nearRack {
			options = "select=rack:" + s.nodes[leaders[0].Node].Labels["rack"]
		}
	}
	lacking := r.size - r.finished - len(s.members(o, r, unfinished))
	if lacking <= 0 {
		r.short = time.Time{}
		return
	}
	if r.short = model.Sooner(r.short, s.now); s.now.Before(r.short.Add(o.lag)) {
		return
	}
	if r.after != nil && !r.begun {
		s.do("edit %s min=2", o.name)
	}
	if r.after != nil && len(s.members(o, r.after, func(*pod) bool { return true })) == 0 {
		s.do("edit %s need=%s:0", o.name, r.after.leaf) // as the map of JobSet does
	}
	r.begun = true
	s.do("pods %s pods=%d in=%s gpus=%d stop=5s recreate=never numbered %s", o.name, 1+s.IntN(lacking), r.leaf, r.gpus, options)
}

func (s *stage) finishInitializers() {
	for _, o := range s.operators {
		if r := o.roles[0]; r.leaf == "init" {
			for _, p := range s.members(o, r, (*pod).running) {
				s.complete(r, p)
			}
		}
	}
}

// isDone reports whether the operator's gang runs whole, and if so deletes it.
func (s *stage) isDone(o *operator) bool {
	for _, r := range o.roles {
		running := s.members(o, r, (*pod).running)
		atOldSize := o.resizes && r.owed > 0 && len(running) >= r.owed
		if len(running)+r.finished < r.size && !atOldSize {
			return false
		}
	}
	s.do("drop job %s", o.name)
	return true
}

// watch sees each pass before it is carried out.
func (s *stage) watch(d model.Decisions) {
	for _, o := range s.operators {
		runs, isShort := s.runs(s.world.jobs[model.GroupID(o.name)]), false
		for _, r := range o.roles {
			have := len(s.members(o, r, (*pod).running)) + r.finished
			allFollow := r.leader != nil && len(s.members(o, r, unfinished)) == r.size
			switch {
			case !runs:
				r.owed = 0
			case have >= r.size || allFollow:
				r.owed = r.size
			}
			isShort = isShort || have < r.owed
		}
		cleanedUp := func(c model.Claim) bool { return string(c.Group) == o.name && c.Rule == model.RuleBrokenGang }
		if !isShort && slices.ContainsFunc(d.Claims, cleanedUp) {
			failf("%s has its running minimum, and is cleaned up", o.name)
		}
	}
}
