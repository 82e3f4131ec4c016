package engine_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

// TestCrowdedScripts is like TestRandomScripts, on clusters that are full and large enough for a search to
// leave most nodes unasked. Its twin asks them all. Nodes also come, go and change only their labels, and queues only their amounts.
func TestCrowdedScripts(t *testing.T) {
	for seed := range rounds() / 10 {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			a := author{Rand: rand.New(rand.NewPCG(uint64(seed), 3)), timed: seed%3 == 2}
			if transcript, err := newWorld().play(a.writeCrowd()); err != nil {
				t.Fatalf("%v, after:\n%s", err, transcript)
			}
		})
	}
}

func (a *author) writeCrowd() string {
	const nodes = 10
	for i := range nodes {
		a.labelledNode(i)
	}
	for i := range parents {
		a.resizedQueue(i)
		if percent := a.ifTimed(1, "10", "30", ""); percent != "" {
			a.line("budget %s %s", parents[i][0], percent)
		}
	}
	a.line("topology fabric rack")
	for range 30 {
		a.plainJob(a.oneOf("a", "a", "b", "c"))
	}
	a.line("run 3m")
	for range 16 {
		switch a.IntN(7) {
		case 0, 1:
			a.labelledNode(a.IntN(nodes + 2))
		case 3:
			a.resizedQueue(a.IntN(len(parents)))
		case 2:
			a.line("%s", a.oneOf("succeed "+a.anyJob(), "succeed "+a.anyJob(), "drop node n"+strconv.Itoa(a.IntN(nodes))))
		default:
			a.plainJob(a.oneOf("a", "b", "c", "d", "d"))
		}
		a.line("run %s", a.oneOf("0s", "3s", "40s"))
	}
	a.line("check")
	return a.String()
}

// labelledNode writes a node that differs from its last fact only in its labels, of which pods may care for some.
func (a *author) labelledNode(i int) {
	a.line("node n%d cpus=16 label=rack:r%d label=tier:t%d label=noise:%d", i, (i+a.IntN(5)/4)%3, a.IntN(2), a.IntN(100))
}

func (a *author) resizedQueue(i int) {
	a.line("queue %s parent=%s quota=%s %s", parents[i][0], parents[i][1], a.oneOf("0", "8", "16", "24"), a.maybe(4, "limit=24", "weight=3"))
}

func (a *author) plainJob(queue string) {
	size := a.oneOf("gpus=1", "gpus=1 copies=3", "gpus=2", "gpus=2 copies=2", "gpus=4", "gpus=8", "gpus=4 pods=2", "gpus=8 pods=2", "gpus=1 pods=3 min=1")
	rule := a.maybe(5, "select=rack:r0", "select=tier:t1", "prefer=tier:t0", "within=rack", "away="+a.anyJob()+":tier")
	a.line("job j%d queue=%s priority=%d %s cpus=%d %s %s %s %s", a.jobs, queue, a.IntN(3)/2, size, 1+a.IntN(3), rule,
		a.maybe(8, "background", "movable", "non-preemptible"), a.maybe(2, "stop=20s"), a.ifTimed(2, "contract=1m", "contract=16m"))
	a.jobs++
}
