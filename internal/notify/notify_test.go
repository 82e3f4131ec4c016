package notify_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	allot "allot.sh/allot/api/allot/v1alpha1"
	"allot.sh/allot/internal/history"
	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/notify"
	"allot.sh/allot/test/e2e"
)

// token is in every URL, and must show nowhere else.
const token = "s3cr3t"

// journal is a text that is safe for concurrent use.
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

type rig struct {
	*e2e.Rig
	cluster  *kube.Cluster
	notifier *notify.Notifier
	// requests has a line for each: the webhook's name, and the body.
	log, requests journal
	// unstuck is closed to let the webhook "stuck" answer.
	unstuck chan struct{}
}

// received returns the bodies that a webhook has had.
func (r *rig) received(name string) (bodies []string) {
	for line := range strings.Lines(r.requests.String()) {
		if body, ok := strings.CutPrefix(line, name+" "); ok {
			bodies = append(bodies, strings.TrimSpace(body))
		}
	}
	return bodies
}

// expect waits until a webhook has had exactly some events, each as "event name".
func (r *rig) expect(name, want string) {
	r.Helper()
	r.ExpectExactly(func() string {
		var got []string
		for _, body := range r.received(name) {
			var notice struct{ Event, Name string }
			r.Must(json.Unmarshal([]byte(body), &notice))
			got = append(got, notice.Event+" "+notice.Name)
		}
		return strings.Join(got, ", ")
	}, want)
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	name := strings.TrimPrefix(request.URL.Path, "/"+token+"/")
	body, _ := io.ReadAll(request.Body)
	fmt.Fprintf(&r.requests, "%s %s\n", name, body)
	switch {
	case name == "down", name == "flaky" && len(r.received(name)) < 3:
		http.Error(w, request.URL.String(), http.StatusServiceUnavailable)
	case name == "gone":
		http.Error(w, request.URL.String(), http.StatusGone)
	case name == "moved":
		http.Redirect(w, request, "/"+token+"/elsewhere", http.StatusTemporaryRedirect)
	case name == "stuck":
		select {
		case <-r.unstuck:
		case <-request.Context().Done():
		}
	}
}

// queue adds one with a policy that has some webhooks.
func (r *rig) queue(name, parent, webhooks string) {
	r.Helper()
	r.Apply(`{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: %s}, spec: {parentQueue: "%s", resources: {}}}`, name, parent)
	r.Apply(`{apiVersion: allot.sh/v1alpha1, kind: QueuePolicy, metadata: {name: %s}, spec: {webhooks: [%s]}}`, name, webhooks)
	r.Must(r.cluster.CatchUp(r.Context()))
}

func (r *rig) tell(event history.Event, queue, name, message string) {
	r.notifier.Tell(history.Transition{
		Event: event, At: time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC), ID: name, Message: message,
		Identity: history.Identity{Kind: "Job", Name: name, Group: "pg"}, Account: history.Account{Namespace: "lab", User: "ada@example.com", Queue: queue, Pool: "default"},
	})
}

func (r *rig) events() (text string) {
	events, err := r.Client.CoreV1().Events(metav1.NamespaceDefault).List(r.Context(), metav1.ListOptions{FieldSelector: "reason=WebhookFailed"})
	r.Must(err)
	for _, e := range events.Items {
		text += e.InvolvedObject.Name + ": " + e.Message + "\n"
	}
	return text
}

func TestWebhooks(t *testing.T) {
	r := &rig{Rig: e2e.New(t, e2e.StartCluster(t, localcluster.Options{})), unstuck: make(chan struct{})}
	receiver, untrusted, closed := httptest.NewServer(r), httptest.NewTLSServer(r), httptest.NewServer(r)
	t.Cleanup(receiver.Close)
	t.Cleanup(untrusted.Close)
	closed.Close()
	urls := map[string]string{"untrusted": untrusted.URL + "/" + token, "closed": closed.URL + "/" + token, "malformed": "://" + token}
	for name := range strings.FieldsSeq("all failures project chat flaky down gone moved stuck drains reminders") {
		urls[name] = "\ufeff" + receiver.URL + "/" + token + "/" + name + "\r\n"
	}
	_, err := r.Client.CoreV1().Secrets(install.DefaultNamespace).Create(t.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: allot.WebhookSecret}, StringData: urls}, metav1.CreateOptions{})
	r.Must(err)
	r.cluster = r.Connect(t.Context(), r.Config)
	r.cluster.Log = slog.New(slog.NewTextHandler(&r.log, nil))
	r.notifier = notify.New(notify.Options{Cluster: r.cluster, Namespace: install.DefaultNamespace})
	r.notifier.Hurry()
	r.Must(r.cluster.Follow(t.Context()))
	r.Go(func(ctx context.Context) error { r.notifier.Run(ctx); return nil })

	r.eachHearsOfItsOwnQueuesAndEvents()
	r.usersTextStaysTextInSlack()
	r.failuresAreTriedAgainAndReported()
	r.aStuckReceiverHoldsUpNothing()
	r.aDrainIsToldToTheWorkOnItsNode()
	r.laterWorkIsToldInTheLastDayBeforeMaintenance()
	if said := r.log.String() + r.events(); strings.Contains(said, token) || strings.Contains(said, "127.0.0.1") {
		t.Errorf("a part of a URL shows in\n%s", said)
	}
}

func (r *rig) eachHearsOfItsOwnQueuesAndEvents() {
	r.Apply(`{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: owned,
		ownerReferences: [{apiVersion: kai.resources/v1alpha1, kind: Project, name: maps, uid: "1"}]}, spec: {resources: {}}}`)
	r.Apply(`{apiVersion: allot.sh/v1alpha1, kind: QueuePolicy, metadata: {name: maps}, spec: {project: maps, webhooks: [{secretKey: project}]}}`)
	r.queue("org", "", "{secretKey: all}")
	r.queue("team", "org", "{secretKey: all, format: json}, {secretKey: failures, events: [failed]}")
	r.tell(history.EventStarted, "team", "a", "")
	r.tell(history.EventFailed, "owned", "b", "")
	r.tell(history.EventFailed, "org", "c", "")
	r.tell(history.EventFailed, "team", "d", "exit code 3")
	r.expect("all", "started a, failed c, failed d")
	r.expect("failures", "failed d")
	r.expect("project", "failed b")
	r.ExpectText(func() string { return r.received("failures")[0] }, `{"version":1,"id":"`, `","event":"failed","time":"2026-03-01T12:00:00Z",`+
		`"kind":"Job","name":"d","podGroup":"pg","namespace":"lab","user":"ada@example.com","queue":"team","pool":"default","message":"exit code 3"}`)
	if err := r.TryApply(`{apiVersion: allot.sh/v1alpha1, kind: QueuePolicy, metadata: {name: a}, spec: {webhooks: [{secretKey: "https://example.com"}]}}`); err == nil {
		r.Error("a policy may hold a URL")
	}
}

func (r *rig) usersTextStaysTextInSlack() {
	r.queue("chatty", "", "{secretKey: chat, format: slack}")
	r.tell(history.EventFailed, "chatty", "train", "<!channel> @here\n<https://example.com|a & b>")
	r.ExpectExactly(func() string {
		var body map[string]any
		_ = json.Unmarshal([]byte(strings.Join(r.received("chat"), "")), &body)
		return fmt.Sprint(body["mrkdwn"], " ", body["text"])
	}, "false Job lab/train has failed (queue chatty, user ada@example.com): &lt;!channel&gt; @\u200bhere &lt;https://example.com|a &amp; b&gt;")
}

func (r *rig) failuresAreTriedAgainAndReported() {
	r.queue("sick", "", "{secretKey: flaky}, {secretKey: down}, {secretKey: gone}, {secretKey: moved}, {secretKey: untrusted}, {secretKey: closed}, {secretKey: malformed}, {secretKey: absent}")
	r.tell(history.EventFinished, "sick", "a", "")
	r.ExpectText(r.events, `sick: The webhook "down" has missed events: it answered 503 Service Unavailable, at the last of 6 tries`,
		"410 Gone\n", "redirects are not followed", "certificate cannot be verified", "refused the connection", "does not hold a URL", "has no such key")
	r.expect("flaky", "finished a, finished a, finished a")
	for name, want := range map[string]int{"down": notify.MaxTries, "gone": 1, "moved": 1, "elsewhere": 0} {
		if got := len(r.received(name)); got != want {
			r.Errorf("%s had %d requests, want %d", name, got, want)
		}
	}
}

func (r *rig) aStuckReceiverHoldsUpNothing() {
	r.queue("busy", "", "{secretKey: stuck, format: slack}")
	r.tell(history.EventStarted, "busy", "first", "")
	r.ExpectText(r.requests.String, "lab/first")
	for range notify.MaxWaiting + 7 {
		r.tell(history.EventStarted, "busy", "more", "")
	}
	r.tell(history.EventFinished, "owned", "e", "")
	r.expect("project", "failed b, finished e")
	close(r.unstuck)
	r.ExpectText(r.events, `"stuck" has missed events: 7 event(s) were dropped`)
	r.ExpectText(r.requests.String, strings.Repeat(`Job lab/more has started (queue busy, user ada@example.com)\n`, 19))
}

func (r *rig) aDrainIsToldToTheWorkOnItsNode() {
	r.queue("drained", "", "{secretKey: drains, events: [drain]}")
	r.AddNamespace("lab")
	node := func(name, annotations string) {
		r.Apply(`{apiVersion: v1, kind: Node, metadata: {name: %s, annotations: {%s}}}`, name, annotations)
	}
	for i, p := range []struct{ group, node, terms string }{
		{"pair", "a", `"preemptibility": "preemptible", "minRuntimeSeconds": 3600`}, {"pair", "a", `"preemptibility": "preemptible", "minRuntimeSeconds": 3600`},
		{"service", "b", `"preemptibility": "non-preemptible"`},
	} {
		node(p.node, "")
		r.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: pod-%d, namespace: lab, annotations: {
			allot.sh/run: '{"version": 1, "group": "%s", "queue": "drained", "started": "2099-01-01T00:00:00Z", %s}'}},
			spec: {nodeName: %s, containers: [{name: main, image: none}]}}`, i, p.group, p.terms, p.node)
	}
	r.Must(r.cluster.CatchUp(r.Context()))
	node("a", "allot.sh/drain: Xid 79")
	r.expect("drains", "drain pair")
	node("a", "allot.sh/drain: Xid 79 again")
	node("b", "allot.sh/drain: firmware")
	r.expect("drains", "drain pair, drain service")
	node("b", `allot.sh/drain: firmware, allot.sh/force-drain: "true"`)
	r.expect("drains", "drain pair, drain service, drain service")
	r.ExpectText(r.requests.String, `Node a is being drained (Xid 79). It is to be evicted when its contract ends, at 2099-01-01T01:00:00Z","nodes":["a"]`,
		"(firmware). It is not preemptible", "(firmware). It is to be evicted now")
}

func (r *rig) laterWorkIsToldInTheLastDayBeforeMaintenance() {
	r.queue("reminded", "", "{secretKey: reminders, events: [drain]}")
	now := time.Now().UTC()
	run := func(group, node, terms string) {
		r.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, namespace: lab, annotations: {
			allot.sh/run: '{"version": 1, "group": "%[1]s", "queue": "reminded", "started": "%[2]s", "preemptibility": "preemptible"%[3]s}'}},
			spec: {nodeName: %[4]s, containers: [{name: main, image: none}]}}`, group, now.Format(time.RFC3339), terms, node)
		r.Must(r.cluster.CatchUp(r.Context()))
	}
	book := func(node string, in time.Duration) {
		r.Apply(`{apiVersion: allot.sh/v1alpha1, kind: Reservation, metadata: {name: %[1]s}, spec: {maintenance: fans, nodes: [%[1]s], start: "%[2]s", end: "%[3]s"}}`,
			node, now.Add(in).Format(time.RFC3339), now.Add(in+time.Hour).Format(time.RFC3339))
		r.Must(r.cluster.CatchUp(r.Context()))
		accepted := fmt.Appendf(nil, `{"status": {"state": "Accepted", "nodes": [%q]}}`, node)
		_, err := r.cluster.ReservationClient().Patch(r.Context(), node, types.MergePatchType, accepted, metav1.PatchOptions{}, "status")
		r.Must(err)
	}
	run("early-far", "far", "")
	book("far", 25*time.Hour)
	r.expect("reminders", "drain early-far")
	run("early-near", "near", "")
	book("near", 23*time.Hour)
	r.expect("reminders", "drain early-far, drain early-near")

	// Each reminder that arrives shows that the runs before it have been looked at.
	run("late-far", "far", "")
	run("brief", "near", `, "maxRuntimeSeconds": 3600`)
	run("late", "near", "")
	r.expect("reminders", "drain early-far, drain early-near, drain late")
	run("last", "near", "")
	r.expect("reminders", "drain early-far, drain early-near, drain late, drain last")
	r.ExpectText(func() string { return r.received("reminders")[3] }, "Node near is to be empty by "+now.Add(23*time.Hour).Format(time.RFC3339), "in time for that")
}
