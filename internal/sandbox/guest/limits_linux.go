package guest

import (
	"slices"
	"syscall"
	"time"
)

// gVisor's cgroups count, but neither limit nor freeze. So where there are several containers, the guest looks at each in turn.
const (
	busyInterval = 40 * time.Millisecond
	idleInterval = 200 * time.Millisecond
	// burst is how much of its unused share a container may save up.
	burst = 100 * time.Millisecond
)

// limiter holds one container to its limits.
type limiter struct {
	*container
	looked time.Time
	cpu    time.Duration // used until then
	credit time.Duration // of processor time; the container is stopped while this is negative
	// stopped has the processes that the limiter stopped, and not those that a user did.
	stopped []int
	// charged is the group's memory at the last look, and overcharge how much of that was found to be no real use.
	charged, overcharge int64
}

func (k *keeper) enforceLimits() {
	var limiters []*limiter
	for _, c := range k.all() {
		limiters = append(limiters, &limiter{container: c, looked: time.Now(), cpu: c.cpuTime()})
	}
	for {
		interval := idleInterval
		for _, l := range limiters {
			if busy := l.limitCPU(); !busy && !l.justKilled() {
				continue
			}
			if interval = busyInterval; l.mayBePastMemory() {
				k.limitMemory(l)
			}
		}
		time.Sleep(interval)
	}
}

// cpuTime leaves out the guest, which is in the main container's group and cannot be stopped.
func (c *container) cpuTime() time.Duration {
	var own syscall.Rusage
	if c.Name == "" {
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own) // cannot fail
	}
	return c.group.cpuTime() - time.Duration(own.Utime.Nano()+own.Stime.Nano())
}

// limitCPU stops a container that has used more than its share, until time has made up for that.
func (l *limiter) limitCPU() (busy bool) {
	share := func(d time.Duration) time.Duration { return d / 1000 * time.Duration(l.MilliCPU) }
	now, cpu := time.Now(), l.cpuTime()
	used, elapsed := max(0, cpu-l.cpu), min(now.Sub(l.looked), time.Hour) // it may have slept for years
	l.looked, l.cpu, l.credit = now, cpu, min(l.credit+share(elapsed)-used, share(burst))
	if l.credit >= 0 {
		// Children first, so that a shell does not see its job stopped.
		for _, pid := range slices.Backward(l.stopped) {
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
		busy, l.stopped = used > 0 || len(l.stopped) > 0, nil
		return busy
	}
	if used > 0 || len(l.stopped) == 0 {
		l.stop()
	}
	return true
}

func (l *limiter) stop() {
	for _, pid := range l.processes() {
		if !readProcStat(pid).stopped && syscall.Kill(pid, syscall.SIGSTOP) == nil && !slices.Contains(l.stopped, pid) {
			l.stopped = append(l.stopped, pid)
		}
	}
}

// mayBePastMemory is cheap, unlike the true measure.
func (l *limiter) mayBePastMemory() bool {
	charged := l.group.memory()
	freed := max(0, l.charged-charged)
	l.charged, l.overcharge = charged, max(0, l.overcharge-freed)
	return charged-l.overcharge > l.Memory
}

func (k *keeper) limitMemory(l *limiter) {
	k.killing.Lock()
	defer k.killing.Unlock()
	if used := l.memory(); used <= l.Memory {
		l.overcharge = max(0, l.charged-used)
	} else if cause := l.killLargest(); cause != "" {
		k.enforced = time.Now()
		k.losses.add(cause)
	}
}
