package trace

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	sacctHeader = "JobID|JobName|User|Account|Submit|Elapsed|Timelimit|AllocTRES|SubmitLine\n"
	sacctRows   = `71|train|ada|vision|2026-03-01T10:00:00|1-02:00:00|2-00:00:00|cpu=96,gres/gpu:h100=20,gres/gpu=20,gres/gpumem=80G,node=3|sbatch a
71.batch|batch||vision|Unknown|1-02:00:00||cpu=96,gres/gpu=8,node=1|
72_4|a
c|bo|speech|2026-03-01T09:00:00|00:00:30|UNLIMITED|gres/gpu:a100=1,gres/gpu:t4=2,node=1|sbatch b
73|test|bo|speech|2026-03-01T11:00:00|05:00|00:10:00|gres/gpu=1,node=1|srun x || y
  --more
73|test|bo|speech|2026-03-01T11:00:00|05:00|00:10:00|gres/gpu=1,node=1|srun x
73|test|bo|speech|2026-03-01T11:05:00|00:01:00|Partition_Limit|gres/gpu=1,node=1|srun x
74|cpu|cy|speech|2026-03-01T08:00:00|00:05:00|00:10:00|cpu=4,node=1|srun z
75_[1-9]|pending|cy|speech|2026-03-01T12:00:00|00:00:00|00:10:00||sbatch c
`
)

func describe(jobs []Job) (lines []string) {
	for _, j := range jobs {
		lines = append(lines, fmt.Sprintf("%s %s %s at %s for %s of %s, %d GPUs in %d", j.Name, j.Queue, j.User, j.Submit, j.Duration, j.RunLimit, j.GPUs()/1e6, j.Pods))
	}
	return lines
}

func TestSacct(t *testing.T) {
	want := []string{
		"71 vision ada at 1h0m0s for 26h0m0s of 48h0m0s, 20 GPUs in 3",
		"72_4 speech bo at 0s for 30s of 0s, 3 GPUs in 1",
		"73 speech bo at 2h0m0s for 5m0s of 10m0s, 1 GPUs in 1",
		"73#2 speech bo at 2h5m0s for 1m0s of 0s, 1 GPUs in 1",
	}
	const text = sacctHeader + sacctRows
	for name, text := range map[string]string{
		"a line break in a name": text,
		"a delimiter in a name":  strings.Replace(text, "a\nc", "a|c", 1),
		"a longer delimiter":     strings.ReplaceAll(text, "|", "|#"),
		"saved on Windows":       "\ufeffMarch\r\n\r\n" + strings.ReplaceAll(text, "\n", "\r\n"),
	} {
		var warnings []string
		jobs, err := readSacct("f", strings.NewReader(text), func(m string) { warnings = append(warnings, m) })
		if got := describe(jobs); err != nil || !slices.Equal(got, want) || len(warnings) != 1 || !strings.Contains(warnings[0], "left out (2)") {
			t.Errorf("%s: got %q, %v, %q", name, got, err, warnings)
		}
	}
}

func TestSacctFromASpreadsheetWithRawFields(t *testing.T) {
	const text = "JobIDRaw;Partition;Submit;ElapsedRaw;TimelimitRaw;NNodes;AllocTRES\n" +
		"1;gpu;2026-03-01 10:00;90;2;2;\"cpu=1,gres/gpu=4\"\n2;gpu;1772359260;5;;1;gres/gpu=1\n"
	jobs, err := readSacct("f", strings.NewReader(text), noWarning(t))
	if got := describe(jobs); err != nil || !slices.Equal(got, []string{"1 gpu  at 0s for 1m30s of 2m0s, 4 GPUs in 2", "2 gpu  at 1m0s for 5s of 0s, 1 GPUs in 1"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestEmptyRecordsAndRequeuedAttempts(t *testing.T) {
	const text = `JobID|Account|Partition|Submit|Start|Elapsed|NNodes|AllocTRES
5|lab|gpu|2026-04-02T08:00:00|2026-04-02T08:00:00|00:10:00|1|gres/gpu=4
5|lab|gpu|2026-04-02T08:00:00|2026-04-02T09:00:00|00:10:00|1|gres/gpu=4
6|lab|gpu|2026-04-02T08:01:00|2026-04-02T08:01:00|00:00:00|0|gres/gpu=4
7|lab|gpu|2026-04-02T08:02:00|None|00:00:00|2|gres/gpu=4,node=2
8|||Unknown|Unknown|INVALID|0|
9||gpu|2026-04-02T08:03:00|2026-04-02T08:03:00|00:01:00|1|gres/gpu=1
`
	want := []string{"5 lab  at 0s for 10m0s of 0s, 4 GPUs in 1", "5#2 lab  at 0s for 10m0s of 0s, 4 GPUs in 1", "9 gpu  at 3m0s for 1m0s of 0s, 1 GPUs in 1"}
	var warnings []string
	jobs, err := readSacct("f", strings.NewReader(text), func(m string) { warnings = append(warnings, m) })
	if got := describe(jobs); err != nil || !slices.Equal(got, want) || len(warnings) != 1 || !strings.Contains(warnings[0], "left out (3)") {
		t.Errorf("got %q, %v, %q", got, err, warnings)
	}
}

func TestSpellingsOfTimes(t *testing.T) {
	second := func(submit, elapsed string) Job {
		text := "JobID|Account|Submit|Elapsed|AllocTRES\n1|a|2026-04-02T12:00:00|01:00|gres/gpu=1,node=1\n2|a|" + submit + "|" + elapsed + "|gres/gpu=1,node=1\n"
		jobs, err := readSacct("f", strings.NewReader(text), noWarning(t))
		if err != nil {
			t.Fatal(err)
		}
		return jobs[1]
	}
	for _, submit := range []string{
		"2026-04-02T15:05:00+0200", "2026-04-02 13:05:00 UTC", "2026-04-02T13:05:00.000Z", "2026/4/2 13:05", "02.04.2026 13:05:00",
		"Thu Apr  2 13:05:00 2026", "2 Apr 2026 1:05 PM", "20260402130500",
	} {
		if got := second(submit, "01:00").Submit.String(); got != "1h5m0s" {
			t.Errorf("%s is %s after noon", submit, got)
		}
	}
	for elapsed, want := range map[string]string{
		"02:30": "2m30s", "1-02:30": "26h30m0s", "2-12": "60h0m0s", "26:30:00": "26h30m0s", "00:01.500": "1.5s", "1 day, 2:30:00": "26h30m0s",
	} {
		if got := second("2026-04-02T12:00:00", elapsed).Duration.String(); got != want {
			t.Errorf("%s is %s, want %s", elapsed, got, want)
		}
	}
}

func TestBadSacct(t *testing.T) {
	const good = "1|n|u|a|2026-03-01T10:00:00|00:01:00|00:02:00|gres/gpu=1,node=1|s\n"
	changed := func(old, replacement string) string { return sacctHeader + strings.Replace(good, old, replacement, 1) }
	for text, want := range map[string]string{
		"JobID   Submit   AllocTRES\n-----   ------   ---------\n": "--parsable2",
		"JobID|Submit|AllocTRES\n":                                 "lacks JobID, Account or Elapsed",
		changed("gres/gpu=1,", ""):                                 "no job has gres/gpu",
		changed("2026-03-01T", "01/03/2026 "):                      "line 2, column submit",
		changed("00:01:00", "1h"):                                  "line 2, column elapsed",
		changed("00:02:00", "99999-00:00:00"):                      "line 2, column timelimit",
		changed("gpu=1", "gpu=x"):                                  "line 2, column alloctres",
		changed("node=1", "node=0"):                                "line 2, column alloctres",
		changed("1|n", "1.0|n"):                                    "only a step",
		changed("1|n", "Total|n"):                                  "line 2, column jobid",
		sacctHeader + good + "2|n|u|a|2026-03-01T10:00:00|00:0":    "line 3, column timelimit: the row ends",
		"JobID|JobName|Account|Comment|Submit|Elapsed|AllocTRES\n1|n|x|y|z|2026-03-01T10:00:00|00:01|gres/gpu=1,node=1": "can be read in two ways",
	} {
		if _, err := readSacct("f", strings.NewReader(text), noWarning(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
