package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// MaxPolicies is how many policies the page can tell apart by colour.
const MaxPolicies = 6

// Charts are drawn in these units, and scaled to the page.
const (
	plotLeft, barsRight, linesRight = 150.0, 750.0, 880.0
	linesLeft, linesTop, linesFoot  = 50.0, 10.0, 220.0
	barPitch, groupGap              = 16.0, 12.0
	labelRunes                      = 20
	pageChanges                     = 500
)

type page struct {
	Subtitle        string
	Policies        []string
	Summary         [][]string
	Occupancy       lineChart
	Delivery, Waits barChart
	TeamWaits       barChart
	Changes         []listing
}

type listing struct {
	Policy string
	Rows   [][]string
	More   int
}

type tick struct {
	At    float64
	Label string
}

type lineChart struct {
	Across, Up []tick
	Lines      []string // the points of each policy
}

type barChart struct {
	Height, Foot float64
	Ticks        []tick
	Groups       []barGroup
}

type barGroup struct {
	Y           float64
	Label, Name string // the label is the name, cut to fit
	Bars        []bar  // one for each policy
}

// bar is a solid length within a pale one.
type bar struct {
	Y, Solid, Pale, TextX float64
	Text                  string
}

// WriteHTML writes one page that needs no script and no other file. There is at least one report.
func WriteHTML(w io.Writer, reports []Report) error {
	c := Comparison{slices.Clone(reports)}
	first := reports[0]
	p := page{Subtitle: fmt.Sprintf("%s on %s with %s", counted(float64(first.Jobs.Submitted), "job"), counted(float64(first.Nodes), "node"), counted(first.GPUs, "GPU"))}
	if first.period.from >= time.Hour {
		p.Subtitle += ", from " + span(first.period.from.Seconds()) + " into the trace"
	}
	for i := range c.Policies {
		r := &c.Policies[i]
		r.Policy = cmp.Or(r.Policy, "given")
		if p.Policies = append(p.Policies, r.Policy); r.Changes != nil {
			p.Changes = append(p.Changes, listing{r.Policy, r.changeRows(pageChanges), max(0, len(r.Changes)-pageChanges)})
		}
	}
	p.Summary, p.Occupancy, p.Delivery = c.summaryRows(), c.occupancyChart(), c.deliveryChart()
	p.Waits = c.waitChart(c.classes(), classLabel, Report.size)
	p.TeamWaits = c.waitChart(c.waitingTeams(), func(name string) string { return name }, func(r Report, name string) Size { return r.teamWaits[name] })
	var m markup
	m.page(&p)
	_, err := m.WriteTo(w)
	return err
}

func (c Comparison) occupancyChart() (chart lineChart) {
	whole := c.Policies[0].period
	for _, r := range c.Policies {
		whole.to = max(whole.to, r.period.to)
	}
	length := max(whole.length().Seconds(), 1)
	x := func(seconds float64) float64 {
		return round(linesLeft + (linesRight-linesLeft)*(seconds-whole.from.Seconds())/length)
	}
	y := func(percent float64) float64 { return round(linesFoot - (linesFoot-linesTop)*min(percent, 100)/100) }
	for percent := 0.0; percent <= 100; percent += 25 {
		chart.Up = append(chart.Up, tick{y(percent), fmt.Sprint(percent, "%")})
	}
	step := timeStep(length)
	for at := math.Ceil(whole.from.Seconds()/step) * step; at <= whole.to.Seconds(); at += step {
		chart.Across = append(chart.Across, tick{x(at), span(at)})
	}
	for _, r := range c.Policies {
		var points []string
		for i, percent := range r.occupancy {
			middle := r.period.from.Seconds() + r.Seconds*(float64(i)+0.5)/float64(len(r.occupancy))
			points = append(points, fmt.Sprintf("%.1f,%.1f", x(middle), y(percent)))
		}
		chart.Lines = append(chart.Lines, strings.Join(points, " "))
	}
	return chart
}

const mostTicks = 8

// timeStep returns a round number of seconds between the ticks of an axis.
func timeStep(length float64) float64 {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	for _, step := range []float64{1, 10, 30, minute, 5 * minute, 10 * minute, 30 * minute, hour, 3 * hour, 6 * hour, 12 * hour} {
		if length/step <= mostTicks {
			return step
		}
	}
	return day * roundStep(length/day)
}

// roundStep returns 1, 2 or 5 times a power of ten.
func roundStep(length float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(length/mostTicks)))
	for _, times := range []float64{1, 2, 5} {
		if length/(times*power) <= mostTicks {
			return times * power
		}
	}
	return 10 * power
}

func (c Comparison) deliveryChart() barChart {
	most := 0.001
	for _, r := range c.Policies {
		for _, team := range r.teams {
			most = max(most, team.OwedGPUHours)
		}
	}
	chart := c.bars(c.teams(), func(name string) string { return name }, func(r Report, name string) (float64, float64, string) {
		d := r.team(name)
		return d.DeliveredGPUHours / most, d.OwedGPUHours / most, d.text()
	})
	for at, step := 0.0, roundStep(most); at <= most; at += step {
		chart.Ticks = append(chart.Ticks, tick{plotLeft + barLength(at/most), decimal(at, 4)})
	}
	return chart
}

// waitChart has a logarithmic axis, since waits run from seconds to weeks.
func (c Comparison) waitChart(keys []string, name func(string) string, waitsUnder func(Report, string) Size) barChart {
	most := time.Hour.Seconds()
	for _, r := range c.Policies {
		for _, key := range keys {
			most = max(most, waitsUnder(r, key).WaitSeconds.P90)
		}
	}
	part := func(seconds float64) float64 { return math.Log1p(seconds) / math.Log1p(most) }
	chart := c.bars(keys, name, func(r Report, key string) (float64, float64, string) {
		size := waitsUnder(r, key)
		return part(size.WaitSeconds.P50), part(size.WaitSeconds.P90), size.text()
	})
	for _, at := range []float64{0, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400} {
		if at <= most {
			chart.Ticks = append(chart.Ticks, tick{plotLeft + barLength(part(at)), span(at)})
		}
	}
	return chart
}

func barLength(part float64) float64 { return round((barsRight - plotLeft) * part) }

// bars makes a group for each key. Lengths are measured as parts of the longest that fits.
func (c Comparison) bars(keys []string, name func(string) string, measure func(Report, string) (solid, pale float64, text string)) (chart barChart) {
	y := groupGap / 2
	for _, key := range keys {
		group := barGroup{Y: y + barPitch*float64(len(c.Policies))/2, Label: name(key), Name: name(key)}
		if runes := []rune(group.Name); len(runes) > labelRunes {
			group.Label = string(runes[:labelRunes-1]) + "…"
		}
		for _, r := range c.Policies {
			solid, pale, text := measure(r, key)
			group.Bars = append(group.Bars, bar{Y: y + 1, Solid: barLength(solid), Pale: barLength(pale), TextX: plotLeft + barLength(pale) + 6, Text: text})
			y += barPitch
		}
		chart.Groups, y = append(chart.Groups, group), y+groupGap
	}
	chart.Foot, chart.Height = y, y+22
	return chart
}
