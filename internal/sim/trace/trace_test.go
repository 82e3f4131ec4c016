package trace

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"allot.sh/allot/internal/model"
)

const (
	csvHeader    = "job,queue,submit,duration,pods,gpus,priority,cpu,memory_mib,models,user\n"
	heliosHeader = "job_id,user,tenant,submit_time,num_chips,num_nodes,duration_s,walltime_limit_s\n"
	nodesHeader  = "node,gpus,cpu,memory_mib,model\n"
)

func noWarning(t *testing.T) Warn {
	return func(message string) { t.Errorf("warning: %s", message) }
}

func TestCSV(t *testing.T) {
	text := csvHeader + "train,vision,0.01,3600,4,8,100,3.152,2048,A100 | H100,ada\nserve,speech,5,,1,0.81,,,,,\n"
	got, err := readCSV("jobs.csv", strings.NewReader(text), noWarning(t))
	want := []Job{
		{
			Name: "train", Queue: "vision", User: "ada", Submit: 10 * time.Millisecond, Duration: time.Hour, Priority: 100, StatesPriority: true, Pods: 4,
			Size: model.Amounts{model.CPU: 3152, model.Memory: 2 << 30, model.GPU: 8 * model.OneGPU}, Models: []string{"A100", "H100"},
		},
		{Name: "serve", Queue: "speech", Submit: 5 * time.Second, Duration: Endless, Priority: 50, Pods: 1, Size: model.Amounts{model.GPU: 810_000}},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestHeliosSpreadsGPUsOverNodes(t *testing.T) {
	jobs, err := readHelios("log.csv", strings.NewReader(heliosHeader+"17,u1,vcA,2500000,20,3,90.0,1\n"), noWarning(t))
	if err != nil {
		t.Fatal(err)
	}
	job := jobs[0]
	var gpus []int64
	for i := range job.Pods {
		gpus = append(gpus, job.PodSize(i)[model.GPU]/model.OneGPU)
	}
	if !slices.Equal(gpus, []int64{7, 7, 6}) || job.GPUs() != 20*model.OneGPU {
		t.Errorf("20 GPUs on 3 nodes became %v, in all %d", gpus, job.GPUs())
	}
	if job.Name != "17" || job.Queue != "vcA" || job.User != "u1" || job.RunLimit != 0 || job.Submit != 2500*time.Millisecond || job.Duration != 90*time.Second {
		t.Errorf("got %+v", job)
	}
}

func TestColumnsAndRowsWithNoEffectAreWarnedOf(t *testing.T) {
	var got []string
	text := "job,queue,submit,duration,pods,gpus,min_runtime,prority\na,q,0,1,1,1,60,1\nb,q,0,1,1,1,60,1\n#3,q,0,1,1,1,60,1\n"
	if _, err := readCSV("jobs.csv", strings.NewReader(text), func(m string) { got = append(got, m) }); err != nil {
		t.Fatal(err)
	}
	want := []string{"(1 skipped)", `unknown columns are ignored: ["prority"]`}
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadJobs(t *testing.T) {
	gangs := func(count int, size string) string {
		var rows strings.Builder
		for i := range count {
			fmt.Fprintf(&rows, "j%d,q,0,1,100000,%s\n", i, size)
		}
		return csvHeader + rows.String()
	}
	for _, test := range []struct{ format, text, want string }{
		{"csv", csvHeader, "there are no jobs"},
		{"csv", csvHeader + "a,q,0,1,1,1\na,q,0,1,1,1", `line 3, column job: "a" is also on line 2`},
		{"csv", csvHeader + "a,,0,1,1,1", "line 2, column queue: is empty"},
		{"csv", csvHeader + "a,q,1e12,1,1,1", "line 2, column submit:"},
		{"csv", csvHeader + "a,q,0,-1,1,1", "line 2, column duration:"},
		{"csv", csvHeader + "a,q,0,1,0,1", "line 2, column pods:"},
		{"csv", csvHeader + "a,q,0,1,1.5,1", "line 2, column pods: 1.5 is not a whole number"},
		{"csv", csvHeader + "a,q,0,1,1,1.5", "line 2, column gpus: 1.5 is neither"},
		{"csv", csvHeader + "a,q,0,1,1,1e-9", "line 2, column gpus: 1e-09 is less than"},
		{"csv", csvHeader + "a,q,0,1,1,1,high", "line 2, column priority:"},
		{"csv", csvHeader + "a,q,0,1,1,1,,,1e9", "line 2, column memory_mib:"},
		{"csv", csvHeader + "a,q,0,1,1,1,,,,T4|", "line 2, column models:"},
		{"csv", gangs(51, "1"), "line 52: past the limit"},
		{"csv", gangs(1, "1,,,67108864"), "line 2: the jobs ask for more memory"},
		{"helios", heliosHeader + "1,u,vc,0,8,0,1", "line 2, column num_nodes:"},
		{"helios", heliosHeader + "1,u,vc,0,8,1,,1", "line 2, column duration_s: is empty"},
	} {
		_, err := readers[test.format]("f", strings.NewReader(test.text), noWarning(t))
		if err == nil || !strings.HasPrefix(err.Error(), "f: "+test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}

func TestNodes(t *testing.T) {
	got, err := ReadNodes("f", strings.NewReader(nodesHeader+"a,8,96,1024,H100\nb,0,,,\n"), noWarning(t))
	want := []Node{
		{Name: "a", Model: "H100", Size: model.Amounts{model.CPU: 96_000, model.Memory: 1 << 30, model.GPU: 8 * model.OneGPU}},
		{Name: "b", Size: model.Amounts{model.CPU: model.MaxAmount, model.Memory: model.MaxAmount}},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for rows, want := range map[string]string{
		"":             "there are no nodes",
		"a,8\na,8":     `line 3, column node: "a" is also on line 2`,
		"a,8\nTotal,8": `line 3, column node: "Total" looks like a sum`,
		"a;b,8":        "line 2, column node:",
		"a,0.5":        "line 2, column gpus:",
	} {
		if _, err := ReadNodes("f", strings.NewReader(nodesHeader+rows), noWarning(t)); err == nil || !strings.HasPrefix(err.Error(), "f: "+want) {
			t.Errorf("%q: got %v, want %s", rows, err, want)
		}
	}
}

func TestShape(t *testing.T) {
	nodes, err := ParseShape("11x4")
	if err != nil || len(nodes) != 11 || GPUs(nodes) != 44*model.OneGPU || nodes[2].Name != "node-02" {
		t.Errorf("got %+v, %v", nodes, err)
	}
	for _, shape := range []string{"0x8", "100001x8", "1x1025", "99999999999999999999x8", "8"} {
		if _, err := ParseShape(shape); err == nil {
			t.Errorf("%s was accepted", shape)
		}
	}
}

func FuzzReaders(f *testing.F) {
	f.Add(csvHeader + "a,q,0,1,2,0.5,100,1,1,T4|A10,u\nb,q,3153600000,,1,1024")
	f.Add(heliosHeader + "1,u,vc,5e6,9,2,1.5,1")
	f.Add(sacctHeader + "1|a|b|u|x|2026-01-01T00:00:00|1-00:00:01|05:00|gres/gpu=9,node=2|c\nd")
	f.Add(nodesHeader + "a,8,96,1024,H100")
	f.Fuzz(func(t *testing.T, text string) {
		inBounds := func(size model.Amounts) bool {
			return slices.Min(size[:]) >= 0 && slices.Max(size[:]) <= model.MaxAmount
		}
		for _, read := range readers {
			jobs, _ := read("f", strings.NewReader(text), func(string) {})
			for _, j := range jobs {
				if j.Name == "" || j.Queue == "" || j.Pods < 1 || !inBounds(j.PodSize(0)) ||
					j.Submit < 0 || j.Submit > MaxTime || j.Duration < 0 || j.Duration > MaxTime && j.Duration != Endless {
					t.Errorf("accepted %+v", j)
				}
			}
		}
		nodes, _ := ReadNodes("f", strings.NewReader(text), func(string) {})
		for _, node := range nodes {
			if node.Name == "" || !inBounds(node.Size) {
				t.Errorf("accepted %+v", node)
			}
		}
	})
}
