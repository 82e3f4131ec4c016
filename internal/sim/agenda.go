package sim

import (
	"container/heap"
	"time"
)

// agenda holds the jobs that are due to give up their GPUs, soonest first.
// Its exported methods are for container/heap.
type agenda []*job

// offAgenda is the slot of a job that is not on the agenda.
const offAgenda = -1

// set makes a job due at the given time, in place of any earlier plan.
func (a *agenda) set(j *job, due time.Duration) {
	j.due = due
	if j.slot == offAgenda {
		heap.Push(a, j)
	} else {
		heap.Fix(a, j.slot)
	}
}

// takeDue removes and returns a job that is due by now, or nil.
func (a *agenda) takeDue(now time.Duration) *job {
	if len(*a) == 0 || (*a)[0].due > now {
		return nil
	}
	j := (*a)[0]
	heap.Pop(a)
	return j
}

func (a *agenda) Len() int           { return len(*a) }
func (a *agenda) Less(i, k int) bool { return (*a)[i].due < (*a)[k].due }

func (a *agenda) Swap(i, k int) {
	jobs := *a
	jobs[i], jobs[k] = jobs[k], jobs[i]
	jobs[i].slot, jobs[k].slot = i, k
}

func (a *agenda) Push(item any) {
	j := item.(*job)
	j.slot = len(*a)
	*a = append(*a, j)
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	last.slot = offAgenda
	*a = (*a)[:len(*a)-1]
	return last
}
