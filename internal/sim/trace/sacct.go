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
const SacctCommand = "sacct --allusers --allocations --duplicates --parsable2 --starttime DATE --format JobID,User,Account,Submit,Elapsed,Timelimit,AllocTRES"

// sacctProse lists the fields in which users can write anything.
var sacctProse = []string{"jobname", "submitline", "comment", "admincomment", "systemcomment", "constraints", "workdir", "extra", "stdin", "stdout", "stderr"}

// sacctColumns says which of the fields that tell the same thing a file has.
type sacctColumns struct {
	id, queue, elapsed, limit string
	clock                     *slurmClock
}

// readSacct reads Slurm's accounting records. Each allocation that held GPUs is a
// job, however it ended. Time counts from the first submission.
func readSacct(file string, r io.Reader, warn Warn) ([]Job, error) {
	t, err := table.ReadUnquoted(file, r, sacctProse, "submit", "alloctres")
	if err != nil {
		return nil, fmt.Errorf("%w; use: %s", err, SacctCommand)
	}
	columns := sacctColumns{
		t.FirstOf("jobid", "jobidraw"), t.FirstOf("account", "partition"), t.FirstOf("elapsed", "elapsedraw"), t.FirstOf("timelimit", "timelimitraw"), &slurmClock{},
	}
	if columns.id == "" || columns.queue == "" || columns.elapsed == "" {
		return nil, fmt.Errorf("%s: the header lacks JobID, Account or Elapsed; use: %s", file, SacctCommand)
	}
	type attempt struct {
		id, start       string
		submit, elapsed time.Duration
	}
	all, seen, attempts, withoutGPUs := collection{file: file}, map[attempt]bool{}, map[string]int{}, 0
	for row := range t.Rows() {
		job, row := columns.settle(row)
		this := attempt{job.Name, strings.Clone(row.Text("start")), job.Submit, job.Duration}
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
	gpus, nodes := slurmAllocation(row)
	isEmpty := gpus == 0 || c.neverRan(row, nodes)
	if !isEmpty || !slurmUnset(row, "submit") {
		job.Submit = c.clock.moment(row, "submit")
	}
	if isEmpty {
		return job
	}
	if nodes < 1 || nodes > maxJobPods || gpus > nodes*maxGPUs {
		row.Fail("alloctres", "has %d GPUs on %d nodes; a job has 1 to %d nodes of at most %d GPUs", gpus, nodes, maxJobPods, maxGPUs)
		return job
	}
	job.spread(gpus, nodes)
	if row.Has(c.queue) || !row.Has("partition") {
		job.Queue = row.Name(c.queue)
	} else {
		job.Queue = row.Name("partition")
	}
	if row.Has("user") {
		job.User = row.Name("user")
	}
	job.Duration = slurmLength(row, c.elapsed, time.Second)
	if c.limit != "" && !slurmUnset(row, c.limit) {
		job.RunLimit = slurmLength(row, c.limit, time.Minute)
	}
	return job
}

// neverRan reports whether a record that names GPUs took no time, and had no node or no start.
func (c sacctColumns) neverRan(row *table.Row, nodes int) bool {
	neverStarted := row.Has("start") && slurmUnset(row, "start")
	return (nodes == 0 || neverStarted) && (slurmUnset(row, c.elapsed) || slurmLength(row, c.elapsed, time.Second) == 0)
}

var slurmID = regexp.MustCompile(`^\d+([_+].*)?$`)

// slurmAllocation reads a list such as cpu=96,gres/gpu:a100=8,gres/gpu=8,node=1.
func slurmAllocation(row *table.Row) (gpus, nodes int) {
	const column = "alloctres"
	if slurmUnset(row, column) {
		return 0, 0
	}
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
		nodes = row.Int("nnodes", 0, maxJobPods)
	}
	return gpus, nodes
}
