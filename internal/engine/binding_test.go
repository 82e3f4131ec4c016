package engine_test

import (
	"slices"
	"testing"
	"time"

	"allot.sh/allot/internal/model"
)

// Scripts bind at once. Here a borrower's binds wait for volumes, and it always has another job to start.
func TestSlowBindsDoNotKeepRoomForEver(t *testing.T) {
	w := newWorld()
	submit := func(script string) {
		t.Helper()
		if _, err := w.play(script); err != nil {
			t.Fatal(err)
		}
	}
	submit("node n\nqueue borrower\nqueue lender quota=8\njob slow queue=borrower gpus=4 copies=20\n")
	var binding []model.PodID
	pass := func() (started []model.GroupID) {
		for _, s := range w.engine.Pass(w.now).Starts {
			started, binding = append(started, s.Group), append(binding, s.Pods[0].Pod)
		}
		return started
	}
	pass()
	submit("job owed queue=lender gpus=8\n")

	// Each minute the older of its two binds fails.
	for minute := 1; minute <= 3; minute++ {
		w.now = w.now.Add(time.Minute)
		w.engine.BindFailed(binding[0], "no volume", w.now)
		binding = binding[1:]
		started := pass()
		switch reasons := w.engine.Verdict("slow.19").Reasons; {
		case minute == 1 && len(started) != 1:
			t.Fatalf("within the patience, %v start", started)
		case minute == 2 && !slices.ContainsFunc(reasons, func(r model.Reason) bool { return r.Code == model.Paused }):
			t.Fatalf("past the patience, %v start and the rest wait for %+v", started, reasons)
		case minute == 3 && !slices.Equal(started, []model.GroupID{"owed"}):
			t.Fatalf("once the last bind has failed, %v start", started)
		}
	}
}
