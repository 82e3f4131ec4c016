package trace

import (
	"cmp"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"allot.sh/allot/internal/sim/table"
)

// SacctCommand prints what the format sacct needs.
const SacctCommand = "sacct --allusers --allocations --parsable2 --starttime DATE --format JobID,User,Account,Submit,Elapsed,Timelimit,AllocTRES"

// sacctProse lists the fields in which users can write anything.
var sacctProse = []string{"jobname", "submitline", "comment", "admincomment", "systemcomment", "constraints", "workdir", "extra", "stdin", "stdout", "stderr"}

// sacctColumns says which of the fields that tell the same thing a file has.
type sacctColumns struct{ id, queue, elapsed, limit string }

// readSacct reads Slurm's accounting records. Each allocation that held GPUs is a
// job, however it ended. Time counts from the first submission.
func readSacct(file string, r io.Reader, warn Warn) ([]Job, error) {
	t, err := table.ReadUnquoted(file, r, sacctProse, "submit", "alloctres")
	if err != nil {
		return nil, fmt.Errorf("%w; use: %s", err, SacctCommand)
	}
	columns := sacctColumns{t.FirstOf("jobid", "jobidraw"), t.FirstOf("account", "partition"), t.FirstOf("elapsed", "elapsedraw"), t.FirstOf("timelimit", "timelimitraw")}
	if columns.id == "" || columns.queue == "" || columns.elapsed == "" {
		return nil, fmt.Errorf("%s: the header lacks JobID, Account or Elapsed; use: %s", file, SacctCommand)
	}
	type attempt struct {
		id              string
		submit, elapsed time.Duration
	}
	all, seen, attempts, withoutGPUs := collection{file: file}, map[attempt]bool{}, map[string]int{}, 0
	for row := range t.Rows() {
		job, row := columns.settle(row)
		this := attempt{job.Name, job.Submit, job.Duration}
		switch {
		case row.Err() != nil:
			return nil, row.Err()
		case job.Name == "" || seen[this]: // a step, or a record that exports have in common
			continue
		case job.Pods == 0:
			withoutGPUs++
			continue
		}
		seen[this] = true
		if attempts[this.id]++; attempts[this.id] > 1 {
			job.Name = fmt.Sprintf("%s#%d", this.id, attempts[this.id])
		}
		if err := all.add(row, job); err != nil {
			return nil, err
		}
	}
	switch {
	case len(all.jobs)+withoutGPUs == 0:
		return nil, fmt.Errorf("%s: there are no jobs below the header; a row with a dot in its JobID is only a step of one", file)
	case len(all.jobs) == 0:
		return nil, fmt.Errorf("%s: no job has gres/gpu in AllocTRES; Slurm records that only if AccountingStorageTRES lists it", file)
	case withoutGPUs > 0:
		warn(fmt.Sprintf("%s: jobs that held no GPU, or never started, are left out (%d)", file, withoutGPUs))
	}
	first := slices.MinFunc(all.jobs, func(a, b Job) int { return cmp.Compare(a.Submit, b.Submit) }).Submit
	for i := range all.jobs {
		all.jobs[i].Submit -= first
	}
	return all.jobs, nil
}

// settle takes the one reading of a row that makes sense.
func (c sacctColumns) settle(row *table.Row) (Job, *table.Row) {
	job := c.job(row)
	for _, rival := range row.Rivals {
		switch other := c.job(rival); {
		case rival.Err() != nil:
		case row.Err() != nil:
			job, row = other, rival
		case !reflect.DeepEqual(job, other):
			row.Fail(c.id, "free text holds the delimiter, so the row can be read in two ways; leave JobName, Comment and the like out of --format")
			return job, row
		}
	}
	return job, row
}

// job returns a job with no name for a step, and one with no pods if it held no GPUs.
func (c sacctColumns) job(row *table.Row) Job {
	job := Job{Name: row.Name(c.id), Priority: DefaultPriority}
	if strings.Contains(job.Name, ".") {
		return Job{}
	}
	if !slurmID.MatchString(job.Name) {
		row.Fail(c.id, "%.40q is not the ID of a job", job.Name)
	}
	job.Submit = slurmMoment(row, "submit")
	gpus, nodes := slurmAllocation(row)
	if gpus == 0 {
		return job
	}
	job.spread(gpus, nodes)
	job.Queue = row.Name(c.queue)
	if row.Has("user") {
		job.User = row.Name("user")
	}
	job.Duration = slurmLength(row, c.elapsed, time.Second)
	if c.limit != "" && !slices.Contains([]string{"", "unlimited", "partition_limit", "invalid"}, strings.ToLower(row.Text(c.limit))) {
		job.RunLimit = slurmLength(row, c.limit, time.Minute)
	}
	return job
}

var (
	slurmID            = regexp.MustCompile(`^\d+([_+].*)?$`)
	slurmLengthPattern = regexp.MustCompile(`^(?:(\d{1,5})-)?(?:(\d{1,5}):)?(\d{1,2}):(\d\d)$`)
	slurmLayouts       = []string{"2006-01-02T15:04:05", "2006-01-02 15:04:05", "2006-01-02T15:04", "2006-01-02 15:04", time.RFC3339, "2006/01/02 15:04:05"}
)

// slurmMoment returns the time since 1970. sacct prints no zone, so a change of the clocks goes unseen.
func slurmMoment(row *table.Row, column string) time.Duration {
	text, unix := row.Text(column), time.Unix(0, 0)
	for _, layout := range slurmLayouts {
		if at, err := time.Parse(layout, text); err == nil && at.After(unix) && at.Sub(unix) <= MaxTime {
			return at.Sub(unix)
		}
	}
	// Fewer digits would be a spreadsheet's count of days.
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil && seconds > 1e8 && seconds <= int64(MaxTime/time.Second) {
		return time.Duration(seconds) * time.Second
	}
	row.Fail(column, "%.40q is neither a time such as 2026-01-31T09:00:00 nor seconds since 1970", text)
	return 0
}

// slurmLength reads [days-][hours:]minutes:seconds or, in a raw field, a number of units.
func slurmLength(row *table.Row, column string, rawUnit time.Duration) (length time.Duration) {
	if strings.HasSuffix(column, "raw") {
		return timeIn(row, column, rawUnit)
	}
	parts := slurmLengthPattern.FindStringSubmatch(row.Text(column))
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		if parts != nil {
			number, _ := strconv.Atoi(parts[i+1]) // zero for a part that is left out
			length += time.Duration(number) * unit
		}
	}
	if parts == nil || length > MaxTime || length < 0 {
		row.Fail(column, "%.40q is not a length of time such as 1-02:30:00", row.Text(column))
		return 0
	}
	return length
}

// slurmAllocation reads a list such as cpu=96,gres/gpu:a100=8,gres/gpu=8,node=1.
func slurmAllocation(row *table.Row) (gpus, nodes int) {
	const column = "alloctres"
	typed := 0
	for item := range strings.FieldsFuncSeq(strings.ToLower(row.Text(column)), func(r rune) bool { return r == ',' }) {
		name, text, paired := strings.Cut(strings.TrimSpace(item), "=")
		count, err := strconv.Atoi(text)
		switch counted := name == "node" || name == "gres/gpu" || strings.HasPrefix(name, "gres/gpu:"); {
		case !paired || counted && (err != nil || count < 0 || count > maxJobPods*maxGPUs):
			row.Fail(column, "%.40q is not a count such as gres/gpu=8", item)
		case name == "node":
			nodes = count
		case name == "gres/gpu":
			gpus = count
		case counted:
			typed += count
		}
	}
	if gpus = cmp.Or(gpus, typed); gpus > 0 && nodes == 0 && row.Has("nnodes") {
		nodes = row.Int("nnodes", 1, maxJobPods)
	}
	if gpus > 0 && (nodes < 1 || nodes > maxJobPods || gpus > nodes*maxGPUs) {
		row.Fail(column, "has %d GPUs on %d nodes; a job has 1 to %d nodes of at most %d GPUs", gpus, nodes, maxJobPods, maxGPUs)
		return 0, 0
	}
	return gpus, nodes
}
