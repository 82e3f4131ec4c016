package server_test

import (
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/server"
)

// journal keeps what an Allot has logged.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (r *rig) startWithJournal() *journal {
	j := &journal{}
	r.options.Log = slog.New(slog.NewTextHandler(j, nil))
	r.start()
	return j
}

func oneReplicaWorksAtATime(r *rig) {
	r.node("a")
	r.Queue("q", -1, -1, "")
	r.options.LeaderElect = true
	r.ExpectText(r.startWithJournal().String, "msg=scheduling")
	stopLeader := r.stop
	standby := r.startWithJournal()
	r.ExpectText(standby.String, "waiting to lead")
	r.submit(job{name: "first", queue: "q"})
	r.expect("first-0@a")
	if strings.Contains(standby.String(), "msg=scheduling") {
		r.Error("both replicas schedule")
	}
	stopLeader()
	r.submit(job{name: "second", queue: "q"})
	r.expect("first-0@a second-0@a")
}

func aRunningKAIKeepsItsName(r *rig) {
	r.node("a")
	r.Queue("q", -1, -1, "")
	r.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: kai-scheduler}}")
	r.Apply("{apiVersion: v1, kind: Pod, metadata: {name: kai, namespace: kai-scheduler}, spec: {nodeName: $-a, containers: [{name: main, image: 'kai-scheduler/scheduler:v0.17.0'}]}}")
	r.submit(job{name: "ours", queue: "q"})
	theirs := r.podOf(job{name: "ours"}, 1)
	theirs.Spec.SchedulerName = "kai-scheduler"
	r.createPod(theirs)
	r.options.Names = []string{r.ID, "kai-scheduler"}
	r.ExpectText(r.startWithJournal().String, "a KAI scheduler is running")
	r.expectEvent("ours-0", "[Scheduled]")
	r.expect("ours-0@a ours-1")

	r.Must(r.Client.CoreV1().Pods("kai-scheduler").Delete(r.Context(), "kai", *metav1.NewDeleteOptions(0)))
	r.expect("ours-0@a ours-1@a")
}

func TestAClusterThatCannotBeUsedIsOneClearError(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
	for want, config := range map[string]*rest.Config{
		"cannot reach the cluster at https://127.0.0.1:": {Host: "https://" + listener.Addr().String()},
		"`allot serve --install` adds":                   clustertest.Start(t, localcluster.Options{}).Config,
	} {
		log := &journal{}
		err := server.Run(t.Context(), server.Options{Config: config, Log: slog.New(slog.NewTextHandler(log, nil))})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || log.String() != "" {
			t.Errorf("got the error %v and the log %q, want only an error with %q", err, log, want)
		}
	}
}
