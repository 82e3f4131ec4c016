package gateway

import (
	"strings"
	"testing"
	"time"

	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
)

// A hold is written as its tenant, its memory, and marks: g has a GPU, e is on another worker,
// n is new, o has had a long turn, and b is a build. So is what the tenant w waits for, with o if it has waited long.
func TestWhoGivesWay(t *testing.T) {
	room := func(text string) link.Room {
		return link.Room{Memory: int64(text[1] - '0'), GPUs: strings.Count(text[2:], "g")}
	}
	for _, c := range []struct {
		name, holds, waits, want string
	}{
		{"a lone tenant may use the whole pool", "w4 w2", "w2", ""},
		{"one huge sandbox gives way", "a6", "w1", "a6"},
		{"but not before it has had its turn", "a6n", "w1", ""},
		{"short runs that overtake a larger sandbox give way in the end", "a1n a1n a1n a1n a1n a1n", "w2o", "a1n a1n"},
		{"but one that is no larger has its turn first", "a6n", "w6o", ""},
		{"the tenant furthest past its share goes first", "a1 a1 b1 b3", "w1", "b1"},
		{"no more is taken than is needed", "a1 a1 a1 a1 a1 a1", "w2", "a1 a1"},
		{"nor more than is past the share", "a1 a1 a1 a1 a1 a1", "w5", "a1 a1 a1"},
		{"a tenant that has its share takes no more", "w3 a3", "w1", ""},
		{"two tenants do not just change places", "w2 a2 a2", "w2", ""},
		{"but they even out", "w1 a1 a4", "w1", "a1"},
		{"a small sandbox keeps its room against a huge one", "a1", "w6", ""},
		{"though not for ever", "a1o", "w6", "a1o"},
		{"unless the other has room already", "a1o w1", "w5", ""},
		{"shares count the whole pool", "a1 a3e b2", "w1", "a1"},
		{"GPUs count too", "a1 a1g a1g", "w1g", "a1g"},
		{"memory is no use to one that lacks only a GPU", "a1 a3 b1ge b1ge", "w1g", "a1"},
		{"a build that has most of the pool ends", "a6b", "w1", "a6b"},
		{"a smaller one is given time", "a3b b1 c2", "w1", "c2"},
		{"though not for ever either", "a3bo b1 c2", "w1", "a3bo"},
	} {
		contest := contest{tenant: "w", need: room(c.waits), total: link.Room{Memory: 6, GPUs: 2}, minAwake: time.Second}
		if strings.HasSuffix(c.waits, "o") {
			contest.waited = time.Second
		}
		for i, text := range strings.Fields(c.holds) {
			h := hold{Run: records.Run{ID: text + strings.Repeat(" ", i), Tenant: text[:1], Room: room(text), Age: time.Second}}
			for _, mark := range text[2:] {
				switch mark {
				case 'e':
					h.Worker = "other"
				case 'n':
					h.Age = 0
				case 'o':
					h.Age = time.Hour
				case 'b':
					h.abort = func() {}
				}
			}
			contest.holds = append(contest.holds, h)
		}
		var got []string
		for _, loser := range contest.losers("") {
			got = append(got, strings.TrimSpace(loser.ID))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: %v give way, want %q", c.name, got, c.want)
		}
	}
}
