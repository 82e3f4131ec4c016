package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/server"
	"allot.sh/allot/test/e2e"
)

// typed runs a command line, and returns its exit status and all that it prints.
func typed(t *testing.T, line, stdin string) string {
	var out strings.Builder
	status := run(t.Context(), strings.Fields(line), strings.NewReader(stdin), &out, &out)
	return fmt.Sprint(status, " ", out.String())
}

// actingAs returns a kubeconfig for a user who has only what has been bound to them.
func actingAs(r *e2e.Rig, user string) string {
	config, err := clientcmd.LoadFromFile(r.Kubeconfig)
	r.Must(err)
	for _, credentials := range config.AuthInfos {
		credentials.Impersonate = user
	}
	path := filepath.Join(r.TempDir(), "kubeconfig")
	r.Must(clientcmd.WriteToFile(*config, path))
	return path
}

func TestFiveTeamsInTwoPoolsTakeFiveCommands(t *testing.T) {
	nodes := localcluster.Racks(10)
	for i, node := range nodes {
		node.Labels[api.NodePoolLabel] = []string{"h100", "t4"}[i%2]
	}
	r := e2e.New(t, e2e.StartCluster(t, localcluster.Options{Controllers: true, Kubelet: true, Nodes: nodes}))
	r.Serve(server.Options{})
	admin := func(line string) string { return typed(t, line+" --kubeconfig "+r.Kubeconfig, "") }

	teams := []string{"vision", "speech", "robots", "search", "agents"}
	for _, team := range teams {
		got := admin(fmt.Sprintf("create project %s --gpus 8 --pool h100,t4 --budget 20 --member %[1]s-lead", team))
		if !strings.HasPrefix(got, "0 ") || !strings.HasSuffix(got, "budget/"+team+" created\nrolebinding/allot-members created\n") {
			t.Fatalf("%s: %s", team, got)
		}
	}
	for _, team := range teams {
		r.ExpectText(func() string { return strings.Join(strings.Fields(admin("get budgets")), " ") }, team+"-h100 20 168h", team+"-t4 20 168h")
	}

	member := " --image train --gpus 8 --cpu 4 --memory 16Gi --priority build --kubeconfig " + actingAs(r, "vision-lead")
	for _, job := range []string{"first", "second"} {
		r.ExpectText(func() string { return typed(t, "submit "+job+" -n kai-vision"+member, "") }, "job/"+job+" submitted")
	}
	r.ExpectText(func() string { return strings.Join(strings.Fields(admin("get workloads -n kai-vision")), " ") }, "Running vision-h100", "Running vision-t4")
	if got := typed(t, "submit third -n kai-speech"+member, ""); !strings.Contains(got, "forbidden") {
		t.Errorf("in another team's namespace: %s", got)
	}

	r.Apply(`{apiVersion: allot.sh/v1alpha1, kind: QueuePolicy, metadata: {name: careful}, spec: {project: speech,
		defaults: {maxRuntime: 2d, priorityClassName: build}, limits: {maxRuntime: 3d, gpusPerJob: 4, priorityClasses: [train, build]}}}`)
	r.ExpectText(func() string { return admin("describe queue speech-t4") }, "careful")
	for flags, want := range map[string]string{
		"--gpus 8": "OverJobLimit", "--gpus 1 --max-runtime 100h": "MaxRuntimeTooLong", "--gpus 1 --priority inference": "PriorityClassNotAllowed",
		"--gpus 1": "QueuePolicy careful gives it the priority class build.",
	} {
		manifest := strings.TrimPrefix(typed(t, "submit supposed --image train --dry-run -n kai-speech "+flags, ""), "0 ")
		if got := typed(t, "why -f - -o json -n kai-speech --kubeconfig "+r.Kubeconfig, manifest); !strings.Contains(got, want) {
			t.Errorf("why -f with %s: want %s, got %s", flags, want, got)
		}
	}

	for line, want := range map[string]string{
		"vision --gpus 1":                  "1 allot: project/vision exists already",
		"typo --gpus 1 --pool h10":         `1 allot: there is no node pool "h10"; did you mean h100?`,
		"typo --gpus 1 --department lab":   `1 allot: there is no department "lab"`,
		"greedy --pool h100=41 --limit 50": `warning: project/greedy: its quota of 41 GPUs exceeds the 40 that node pool "h100" has`,
	} {
		if got := admin("create project " + line); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
	if _, err := r.Client.CoreV1().Namespaces().Get(t.Context(), "kai-typo", metav1.GetOptions{}); err == nil {
		t.Error("a command that was refused left a namespace")
	}
}

func TestADryRunOfAProjectCanBeSimulated(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	inSimulationFolder(t)
	for _, format := range []string{"yaml", "json"} {
		manifests, ok := strings.CutPrefix(typed(t, "create project red --gpus 2 --limit 4 --budget 30% --member ada --group red --dry-run -o "+format, ""), "0 ")
		got := typed(t, "simulate --trace jobs.csv --nodes 1x8 -f - -o json", manifests)
		for _, want := range []string{`"quotaGPUs": 2`, `"allocationGPUs": 2.4`, "OverLimit", "1 of kind RoleBinding"} {
			if !ok || !strings.Contains(got, want) {
				t.Errorf("want %s from\n%s\ngot %s", want, manifests, got)
			}
		}
	}
}

func TestCreateProjectRefusesBadFlags(t *testing.T) {
	for line, want := range map[string]string{
		"":                           "give one name",
		"Vision --gpus 1":            `"Vision" cannot name a project`,
		"a":                          "--gpus must say",
		"a --gpus NaN":               `--gpus is "NaN", not a number from 0 to 1000000`,
		"a --pool t4=-1":             `--pool t4 is "-1"`,
		"a --gpus 1 --pool t4,t4":    `--pool has "t4" twice`,
		"a --gpus 1 --pool H100":     "cannot name a node pool",
		"a --gpus 8 --limit 4":       "less than the 8 GPUs",
		"a --gpus 1 --budget 101":    "from 0 to 100",
		"a --gpus 1 --member ada,,b": "empty name",
	} {
		if got := typed(t, "create project --dry-run "+line, ""); !strings.HasPrefix(got, "1 allot: ") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}
