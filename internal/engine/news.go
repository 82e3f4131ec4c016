package engine

import (
	"reflect"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// Verdicts are worked out when they are asked for, not during a pass, and
// reported when they say something new. A count that changes, such as the number
// of nodes, is news only for the first few groups of a line.
const (
	maxDiagnoses  = 32 // in one call of News
	frontOfLine   = 16
	reviewAfter   = time.Second           // a diagnosis stands at least this long,
	reviewPerLine = 10 * time.Millisecond // and this much longer for each blocked line
)

// diagnosis is why a line was blocked, as of one version of the engine's state.
type diagnosis struct {
	version int // zero if there is none yet
	at      time.Time
	reasons []model.Reason
}

// News returns the verdicts that have changed since it last returned them, and
// when to call it again; zero means after the next pass. Like Verdict, it must
// be called right after a pass.
func (e *Engine) News() (news []model.Verdict, again time.Time) {
	if e.effort.cutShort {
		return nil, again // some lines have yet to have their turn
	}
	var due []*line
	stands := reviewAfter + time.Duration(len(e.lines))*reviewPerLine
	for _, l := range e.lines {
		switch d := &l.diagnosis; {
		case d.version == e.version:
		case d.version == 0 || !e.now.Before(d.at.Add(stands)):
			due = append(due, l)
		default:
			again = model.Sooner(again, d.at.Add(stands))
		}
	}
	slices.SortFunc(due, func(a, b *line) int {
		if order := a.diagnosis.at.Compare(b.diagnosis.at); order != 0 {
			return order
		}
		return a.Compare(b)
	})
	if len(due) > maxDiagnoses {
		due, again = due[:maxDiagnoses], e.now
	}
	for _, l := range due {
		e.review(l)
	}

	for _, g := range e.unreported.inOrder() {
		if g.line != nil && g.line.diagnosis.version == 0 {
			continue
		}
		delete(e.unreported, g)
		parked := g.Parked && g.placed() == 0 && g.unplaced() > 0
		beingBound := g.unplaced() == 0 && g.counts[binding] > 0
		if parked || beingBound {
			continue // the verdict stands: for good, or until the bind is known to have worked
		}
		v := e.verdictOf(g)
		gist := gistOf(v.Reasons)
		v.Minor, g.gist = gist == g.gist && gist != "", gist
		news = append(news, v)
	}
	return news, again
}

// review diagnoses a line afresh, and notes the members for which that is news.
func (e *Engine) review(l *line) {
	old, first := l.diagnosis.reasons, l.diagnosis.version == 0
	reasons := e.diagnose(l, full)
	l.diagnosis = diagnosis{e.version, e.now, reasons}
	if first || reflect.DeepEqual(old, reasons) {
		return // members are unreported from when they join
	}
	left := frontOfLine
	if gistOf(old) != gistOf(reasons) {
		left = l.members.Len()
	}
	for g := range l.members.All() {
		left--
		if left < 0 {
			break
		}
		e.unreported.set(g, true)
	}
}

// gistOf spells out reasons without the counts that change as the cluster works.
func gistOf(reasons []model.Reason) string {
	var k key
	for _, r := range reasons {
		k = k.count(int(r.Code)).flag(r.Final).text(r.Queue).count(int(r.Resource)).text(r.Subgroup).text(r.Text).text(r.Level).text(r.Policy).count(r.Need)
		if r.Code == model.Promised {
			k = k.number(r.Until.Unix())
		}
		k = k.number(r.Share.Quota[r.Resource]).number(r.Share.Limit[r.Resource]).number(r.Step[r.Resource]).count(len(r.Causes))
		for _, c := range r.Causes {
			k = k.count(int(c.Kind)).count(int(c.Resource)).text(c.Name)
		}
	}
	return string(k)
}
