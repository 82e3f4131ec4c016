package guest

import (
	"strings"
	"testing"
	"time"
)

func TestWhichExitsAreLosses(t *testing.T) {
	k := newKeeper(false, nil)
	k.greeted.Store(true)
	c := newContainer(Container{Name: "db"})
	for series, want := range []string{
		1: "the command of the container db exited with status 2, and starts again. Files and other processes are kept\noops",
		2: "are kept\noops",
		3: "only its log will tell of that\noops",
		4: "",
	}[1:] {
		k.report(c, exit{code: 2, output: "oops\n"}, series+1)
		if got, _ := k.losses.take(); !strings.HasSuffix(got, want) || (got == "") != (want == "") {
			t.Errorf("exit %d gives %q, want %q", series+1, got, want)
		}
	}
	if got, want := c.log.String(), "allot: the command exited with status 2, and starts again\n"; got != want {
		t.Errorf("the log is %q, want %q", got, want)
	}
	c.killed.Store(new(time.Now().Add(time.Hour)))
	k.report(c, exit{code: 137}, 1)
	if got, _ := k.losses.take(); got != "" {
		t.Errorf("a kill for memory is told again, as %q", got)
	}
}

func TestLossesAreJoinedAndBounded(t *testing.T) {
	var l losses
	_, added := l.take()
	for cause := range strings.FieldsSeq("a b c d e") {
		l.add(cause)
	}
	<-added
	first, _ := l.take()
	if second, _ := l.take(); first != "a; then b; then c; then 2 more" || second != "" {
		t.Errorf("got %q, and then %q", first, second)
	}
}
