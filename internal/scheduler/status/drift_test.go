package status

import (
	"testing"

	"allot.sh/allot/internal/model"
)

func noRoom(nodes int) model.Reason {
	return model.Reason{
		Code: model.NoRoom, Need: 64, Have: 40, Misses: []model.Miss{{Node: "a", Used: 4}},
		Causes: []model.Cause{{Kind: model.LacksResource, Resource: model.GPU, Nodes: nodes}},
	}
}

func TestWhichChangesAreWritten(t *testing.T) {
	limit := model.Reason{Code: model.OverLimit, Share: model.Share{Limit: model.Amounts{100}, Allocated: model.Amounts{98}}}
	addUnready := func(r *model.Reason) {
		r.Causes = append([]model.Cause{{Kind: model.Unusable, Nodes: 1}}, r.Causes...)
	}
	for _, c := range []struct {
		name    string
		old     model.Reason
		edit    func(*model.Reason)
		written bool
	}{
		{"one more of many nodes", noRoom(2000), func(r *model.Reason) { *r = noRoom(2001) }, false},
		{"one more of few", noRoom(5), func(r *model.Reason) { *r = noRoom(6) }, true},
		{"another example", noRoom(5), func(r *model.Reason) { r.Misses = []model.Miss{{Node: "b"}} }, false},
		{"room for one more pod", noRoom(5), func(r *model.Reason) { r.Have++ }, false},
		{"room for many more", noRoom(5), func(r *model.Reason) { r.Have = 56 }, true},
		{"a larger gang", noRoom(5), func(r *model.Reason) { r.Need++ }, true},
		{"another cause", noRoom(5), func(r *model.Reason) { r.Causes = []model.Cause{{Kind: model.Tainted, Nodes: 5}} }, true},
		{"one of many is not ready", noRoom(2000), addUnready, false},
		{"one of few is not ready", noRoom(5), addUnready, true},
		{"no hope", noRoom(5), func(r *model.Reason) { r.Final = true }, true},
		{"a little more held", limit, func(r *model.Reason) { r.Share.Allocated[0]++ }, false},
		{"a new limit", limit, func(r *model.Reason) { r.Share.Limit[0]++ }, true},
		{"one more of its pods", model.Reason{Code: model.NotReady, Need: 64, Have: 62}, func(r *model.Reason) { r.Have++ }, true},
		{"a larger node", model.Reason{Code: model.TooLarge}, func(r *model.Reason) { r.Misses = []model.Miss{{Capacity: 8}} }, true},
	} {
		now := c.old
		c.edit(&now)
		if holds := stillHolds(&model.Verdict{Reasons: []model.Reason{c.old}}, &model.Verdict{Reasons: []model.Reason{now}}); holds == c.written {
			t.Errorf("%s: written is %t", c.name, !holds)
		}
	}
}

func TestDriftAddsUp(t *testing.T) {
	r := emptyReporter(t)
	taken := map[int]bool{}
	for nodes := 1000; nodes <= 1200; nodes++ {
		r.Verdict(model.Verdict{Group: "team/job", Reasons: []model.Reason{noRoom(nodes)}, Minor: nodes > 1000})
		taken[r.groups["team/job"].verdict.Reasons[0].Causes[0].Nodes] = true
	}
	if len(taken) != 2 || !taken[1112] {
		t.Errorf("the verdict took the counts %v", taken)
	}
}
