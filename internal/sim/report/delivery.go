package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"allot.sh/allot/internal/sim"
)

// Delivery sets what a team got against what it was owed, in the strict reading.
type Delivery struct {
	// OwedGPUHours is, hour by hour, the smaller of its allocation and what its jobs held or waited for.
	OwedGPUHours float64 `json:"owedGPUHours"`
	// DeliveredGPUHours is at most that, so that no team's surplus hides another's shortfall.
	DeliveredGPUHours float64 `json:"deliveredGPUHours"`
}

func (d *Delivery) add(other Delivery) {
	d.OwedGPUHours, d.DeliveredGPUHours = round(d.OwedGPUHours+other.OwedGPUHours), round(d.DeliveredGPUHours+other.DeliveredGPUHours)
}

func (d Delivery) percent() float64 { return percent(d.DeliveredGPUHours, d.OwedGPUHours) }

func (d Delivery) paid() string {
	if d.OwedGPUHours == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", d.percent())
}

func (r Report) worstTeam() Delivery {
	if len(r.teams) == 0 {
		return Delivery{}
	}
	return slices.MinFunc(r.teams, func(a, b Queue) int { return cmp.Compare(a.percent(), b.percent()) }).Delivery
}

// deliveryTo measures a team's jobs. Where any job has a contract, those without are free and count on neither side.
func deliveryTo(jobs []*sim.Record, allocation float64, contractsOnly bool, p period) Delivery {
	if contractsOnly {
		jobs = slices.DeleteFunc(slices.Clone(jobs), func(job *sim.Record) bool { return job.Contract == 0 })
	}
	if len(jobs) == 0 {
		return Delivery{}
	}
	demand := newBins(period{p.from.Truncate(time.Hour), p.to}, time.Hour)
	for _, job := range jobs {
		demand.add(period{job.Submit, demandEnd(job, p.to)}, devices(job.GPUs()))
	}
	owed := 0.0
	for i, asked := range demand.gpuHours() {
		hour := demand.bin(i)
		owed += min(asked, allocation*period{max(hour.from, p.from), hour.to}.length().Hours())
	}
	held, _ := gpuHours(jobs)
	return Delivery{OwedGPUHours: round(owed), DeliveredGPUHours: round(min(held, owed))}
}

// demandEnd returns when a job ended for good, or otherwise if it has not.
func demandEnd(job *sim.Record, otherwise time.Duration) time.Duration {
	if n := len(job.Runs); n > 0 && (job.Runs[n-1].Outcome == sim.Finished || job.Runs[n-1].Outcome == sim.Expired) {
		return job.Runs[n-1].End
	}
	return otherwise
}

// occupancyOver returns the percentage of the GPUs that were held, in each of some equal parts of a period.
func occupancyOver(p period, jobs []*sim.Record, gpus int64) []float64 {
	const parts = 120
	held := newBins(p, max(time.Second, (p.length()+parts-1)/parts))
	for _, job := range jobs {
		for _, run := range job.Runs {
			held.add(period{run.Start, run.End}, devices(run.GPUs))
		}
	}
	percents := held.gpuHours()
	for i := range percents {
		percents[i] = percent(percents[i], devices(gpus)*held.bin(i).length().Hours())
	}
	return percents
}

type period struct{ from, to time.Duration }

func (p period) length() time.Duration { return max(0, p.to-p.from) }

// bins add up GPU time in equal parts of a period, the last of which may be short. Adding takes constant time.
type bins struct {
	period
	width time.Duration
	// A change in the GPUs held counts from its moment: for a part of its own bin, and for the whole of all later ones.
	own, later []float64
}

func newBins(p period, width time.Duration) *bins {
	count := (p.length() + width - 1) / width
	return &bins{period: p, width: width, own: make([]float64, count), later: make([]float64, count)}
}

func (b *bins) bin(i int) period {
	from := b.from + time.Duration(i)*b.width
	return period{from, min(from+b.width, b.to)}
}

func (b *bins) add(held period, gpus float64) {
	b.change(held.from, gpus)
	b.change(held.to, -gpus)
}

func (b *bins) change(at time.Duration, gpus float64) {
	if at = max(at, b.from); at < b.to {
		i := int((at - b.from) / b.width)
		b.own[i] += gpus * (b.bin(i).to - at).Hours()
		b.later[i] += gpus
	}
}

func (b *bins) gpuHours() []float64 {
	sums, held := make([]float64, len(b.own)), 0.0
	for i := range sums {
		sums[i] = math.Max(0, b.own[i]+held*b.bin(i).length().Hours())
		held += b.later[i]
	}
	return sums
}
