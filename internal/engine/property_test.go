package engine_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

var seeds = flag.Int("seeds", 150, "how many random scripts to play")

// rounds returns how many scripts to play: with -short, a fifth.
func rounds() int {
	if testing.Short() {
		return *seeds / 5
	}
	return *seeds
}

// TestRandomScripts plays random events. Every pass is judged (judge_test.go), audited
// (export_test.go) and compared with a new engine's (twin_test.go). A failure prints a script that can go in testdata.
func TestRandomScripts(t *testing.T) {
	for seed := range rounds() {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			w, script := newWorld(), ""
			play := func(more string) {
				transcript, err := w.play(more)
				if script += transcript; err != nil {
					t.Fatalf("%v, after:\n%s", err, script)
				}
			}
			a := author{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), lively: seed%3 == 2, booking: seed%2 == 1}
			play(a.write())

			// Left alone, a cluster comes to rest. Contracts do take turns for ever, so after
			// that a job may lose pods once for each contract that begins or ends and each run limit, and else never.
			play("run 20m\n")
			w.turns = 0
			play("run 10m\n")
			for _, j := range w.jobs {
				j.losses, j.shrinking = 0, false
			}
			play("run 30m\ncheck\n")
			for _, j := range inOrder(w.jobs) {
				if j.losses > w.turns {
					t.Fatalf("%s is evicted %d times in %d turns:\n%s", j.ID, j.losses, w.turns, script)
				}
			}

			play(w.teardown())
			if left := w.engine.Leftovers(); len(left) > 0 {
				t.Fatalf("left over: %v, after:\n%s", left, script)
			}
		})
	}
}

func (w *world) teardown() string {
	var a author
	for _, j := range inOrder(w.jobs) {
		a.line("drop job %s", j.ID)
	}
	for _, p := range inOrder(w.pods) {
		a.line("delete %s", p.Name)
	}
	for _, n := range inOrder(w.nodes) {
		a.line("drop node %s", n.Name)
	}
	for _, q := range inOrder(w.queues) {
		a.line("drop queue %s", q.Name)
	}
	for _, b := range inOrder(w.guards) {
		a.line("drop guard %s", b.Name)
	}
	for _, b := range inOrder(w.budgets) {
		a.line("drop budget %s", b.Queue)
	}
	for _, p := range inOrder(w.policies) {
		a.line("drop policy %s", p.Name)
	}
	for _, r := range inOrder(w.reservations) {
		a.line("drop reservation %s", r.Name)
	}
	a.line("drop topology fabric")
	a.line("run 1h")
	return a.String()
}

// author writes a random script.
type author struct {
	*rand.Rand
	strings.Builder
	jobs     int
	flaky    bool // the cluster may refuse something
	timed    bool // the script has budgets, contracts, run limits and drains
	governed bool // it has policies
	lively   bool // its gangs have followers, lose pods for good and are resized
	booking  bool // it has reservations and urgent drains
}

func (a *author) line(format string, args ...any) {
	a.WriteString(strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ") + "\n")
}

func (a *author) oneOf(choices ...string) string { return choices[a.IntN(len(choices))] }

// maybe returns one of the choices, one time in n.
func (a *author) maybe(n int, choices ...string) string {
	if a.IntN(n) > 0 {
		return ""
	}
	return a.oneOf(choices...)
}

func (a *author) ifTimed(n int, choices ...string) string {
	if !a.timed {
		return ""
	}
	return a.maybe(n, choices...)
}

func (a *author) anyJob() string { return "j" + strconv.Itoa(a.IntN(a.jobs+1)) }

var parents = [][2]string{{"p", ""}, {"q", ""}, {"a", "p"}, {"b", "p"}, {"c", "q"}, {"d", ""}}

func (a *author) write() string {
	a.timed, a.governed = a.IntN(2) == 0, a.IntN(3) == 0
	a.line("settings %s %s", a.maybe(6, "spread"), a.ifTimed(2, "debug-lane=20", "fair-users"))
	for i := range 2 + a.IntN(3) {
		a.node(i)
	}
	for i := range parents {
		a.queue(i)
	}
	a.line("queue e pool=other")
	a.line("topology fabric rack host")
	if a.governed {
		// A job's defaults are the same in all its homes, so that the judges need not know which it tried.
		a.line("policy all queues=p,q,d,e %s %s", a.maybe(4, "class=high:2", "class=build:100"), a.ifTimed(2, "contract=16m", "run-limit=8m", "max-run-limit=5m", "max-contract=20m"))
		a.policy()
	}
	for range 8 + a.IntN(30) {
		a.event()
		switch a.IntN(4) {
		case 0:
			a.line("run %s", a.oneOf("0s", "3s", "40s", "3m", cmp.Or(a.ifTimed(1, "25m"), "3m")))
		case 1:
			a.line("check")
		}
	}
	for i := range a.jobs {
		if a.flaky {
			a.line("edit j%d refuse-binds=no refuse-evictions=no", i)
		}
	}
	return a.String()
}

func (a *author) event() {
	if a.lively && a.IntN(4) == 0 {
		a.gangEvent()
		return
	}
	if a.booking && a.IntN(6) == 0 {
		a.bookingEvent()
		return
	}
	switch a.IntN(25) {
	case 0, 1:
		a.node(a.IntN(6))
	case 2:
		a.queue(a.IntN(len(parents)))
		if a.governed {
			a.policy()
		}
	case 3:
		a.line("drop %s", a.oneOf("node n"+strconv.Itoa(a.IntN(6)), "job "+a.anyJob(), "guard "+a.anyJob(), "queue b"))
	case 4, 5, 6, 7:
		a.line("%s %s%s", a.oneOf("succeed", "fail", "delete", "ungate"), a.anyJob(), a.maybe(2, "-0", "-1", ".0"))
	case 8:
		a.line("restart")
	case 9:
		a.line("guard %s %d", a.anyJob(), a.IntN(3))
	case 10:
		a.line("edit %s %s", a.anyJob(), a.oneOf("priority=3", "priority=0", "queue=a", "movable", "non-preemptible", "preemptible", "user=cy"))
	case 11:
		a.line("job f%d foreign gpus=%d on=n%d", a.IntN(3), a.IntN(4), a.IntN(4))
	case 12:
		if a.IntN(3) == 0 {
			a.flaky = true
			a.line("edit j%d %s", a.IntN(max(1, a.jobs)), a.oneOf("refuse-binds", "refuse-evictions"))
		}
	case 13: // a job's pods turn over
		job := a.anyJob()
		a.line("pods %s gpus=1", job)
		a.line("run 40s")
		a.line("%s %s%s", a.oneOf("succeed", "delete"), job, a.oneOf("", "-0", "-1"))
	default:
		a.job()
	}
}

func (a *author) gangEvent() {
	job := a.anyJob()
	switch a.IntN(4) {
	case 0:
		a.line("crash %s-%d", job, a.IntN(3))
	case 1:
		a.line("edit %s min=%d", job, 1+a.IntN(2))
	case 2:
		a.line("pods %s pods=%d %s %s", job, 1+a.IntN(2), a.maybe(2, "in=v"), a.pod(job))
	default:
		a.job()
		a.line("edit j%d followers=%s:%s %s %s %s", a.jobs-1, a.oneOf("", "", "v"), a.oneOf("1", "2", "4"),
			a.maybe(1, "own-leader", "own-leader", ""), a.maybe(2, "at-least=1", "at-least=4"), a.maybe(3, "follow-within=rack"))
	}
}

// bookingEvent makes none that lasts into the time in which the cluster is left alone.
func (a *author) bookingEvent() {
	name, when := a.oneOf("r0", "r1", "r2", "r3"), "in="+a.oneOf("0s", "0s", "20s", "2m", "11m")+" for="+a.oneOf("1m", "3m", "8m")
	switch a.IntN(11) {
	case 8, 9: // a queue that has more work than its reservation and its limit together
		q := parents[2+a.IntN(4)]
		a.line("queue %s parent=%s quota=%s limit=%s", q[0], q[1], a.oneOf("0", "2"), a.oneOf("0", "2", "4"))
		a.line("reserve %s queue=%s %s gpus=%s", name, q[0], when, a.oneOf("2", "4"))
		for range 3 {
			a.job()
			a.line("edit j%d queue=%s", a.jobs-1, q[0])
		}
	case 10: // a run limit is raised on nodes that may be reserved
		a.job()
		a.line("edit j%d run-limit=1m", a.jobs-1)
		a.line("reserve %s queue=d in=11m for=3m select=rack:r0", name)
		a.line("run 3s")
		a.line("edit j%d run-limit=100h", a.jobs-1)
	case 0:
		a.line("drop reservation %s", name)
	case 1:
		a.line("node n%d cpus=16 label=rack:r0 drain urgent %s", a.IntN(6), a.maybe(2, "forced"))
	case 2, 3:
		a.line("reserve %s maintenance %s %s %s", name, when, a.oneOf("select=rack:r0", "nodes=n0", "nodes=n1,n2"), a.maybe(2, "forced"))
	default:
		a.line("reserve %s queue=%s %s %s %s", name, a.oneOf("a", "b", "c", "d", "e", "p"), when, a.oneOf("gpus=2", "gpus=4", "gpus=8", "gpus=12", "select=rack:r1"), a.maybe(4, "within=rack"))
	}
}

func (a *author) node(i int) {
	a.line("node n%d gpus=%s cpus=16 label=rack:r%d gpu-mib=%d %s %s", i, a.oneOf("8", "8", "8", "8", "4", "2", "0"), a.IntN(2), 16000*(1+i%2),
		a.maybe(3, "devices=2", "devices=4", "no-sharing", "replicas=4"),
		a.maybe(3, "taint=t", "soft-taint=s", "cordoned", "slots=3", "rdma=2", "rdma=2", "pool=other")+" "+a.ifTimed(8, "drain", "drain forced"))
}

func (a *author) queue(i int) {
	a.line("queue %s parent=%s quota=%s weight=%d %s %s", parents[i][0], parents[i][1], a.oneOf("0", "2", "4", "8", "12", "any"), a.IntN(4),
		a.maybe(3, "limit=6", "limit=10", "rank=1", "cpu-limit=12", "cpu-quota=4"),
		a.maybe(4, "preempt-min-runtime=1m", "reclaim-min-runtime=2m", "move-min-runtime=30s"))
	if percent := a.ifTimed(1, "10", "30", "60", "50 max-contract=20m", ""); percent != "" {
		a.line("budget %s %s", parents[i][0], percent)
	}
}

func (a *author) policy() {
	a.line("policy %s %s %s %s", a.oneOf("a", "b", "p", "team queues=a,e"), a.maybe(2, "gpus-per-user=6", "gpus-per-user=10", "gpus-per-job=4"),
		a.maybe(3, "jobs-per-user=2", "jobs-per-user=4"), a.maybe(2, "patience=20s", "patience=10m", "max-grace=10s"))
}

func (a *author) job() {
	name := "j" + strconv.Itoa(a.jobs)
	head := fmt.Sprintf("job %s queue=%s priority=%d %s %s", name, a.oneOf("a", "a", "b", "b", "c", "c", "d", "d", "e pool=other", "e pool=other or=a", "b or=e:other"), a.IntN(3),
		a.maybe(4, "within=rack", "ideally=rack", "within=rack ideally=host"),
		a.maybe(3, "non-preemptible", "semi", "never-preempts", "background", "movable", "immovable", "delay=20s", "broken-grace=10s"))
	head += " " + a.ifTimed(1, "", "contract=2m", "contract=16m", "contract=22m") + " " + a.ifTimed(4, "run-limit=1m", "run-limit=8m") + " " + a.ifTimed(2, "user=ada", "user=bo")
	switch a.IntN(6) {
	case 0:
		a.line("%s pods=0 min=%d subgroup=x:1 subgroup=y:%d %s subgroup=y/v:2 %s subgroup=y/w:1",
			head, 1+a.IntN(2), 1+a.IntN(2), a.maybe(3, "within=rack"), a.maybe(3, "within=host", "ideally=host"))
		for _, leaf := range []string{"x", "v", "w"} {
			a.line("pods %s in=%s pods=%d %s", name, leaf, 1+a.IntN(3), a.pod(name))
		}
	case 1:
		a.line("%s min=%d leader %s", head, 1+a.IntN(3), a.pod(name))
		a.line("pods %s pods=%d %s", name, 2+a.IntN(3), a.pod(name))
	case 2:
		a.line("%s pods=%d %s", head, 2+a.IntN(2), a.pod(name))
	default:
		a.line("%s copies=%d %s", head, a.IntN(5), a.pod(name))
	}
	a.jobs++
}

func (a *author) pod(job string) string {
	target := a.oneOf(job, a.anyJob()) + ":" + a.oneOf("host", "rack")
	return strings.Join([]string{
		cmp.Or(a.maybe(4, "share=0.5", "share=0.3", "share=0.7 cards=2", "share=0.3 mode=other", "mib=8000", "claim=1", "claim=2"),
			"gpus="+a.oneOf("0", "1", "1", "1", "2", "2", "3", "4", "4", "8")),
		a.maybe(2, "cpus=1", "cpus=4"),
		a.maybe(2, "stop=5s", "stop=20s", "stop=20s", "stop=5m", "grace=1h stop=25m"), a.maybe(4, "recreate=late", "recreate=late", "ownerless"),
		a.maybe(4, "port=80", "rdma=1", "select=rack:r0", "prefer=rack:r1", "tolerate=t", "gated"),
		a.maybe(6, "near="+target, "away="+target, "prefer-near="+target, "prefer-away="+target, "even=rack"),
	}, " ")
}
