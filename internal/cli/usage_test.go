package cli

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/engine/ledger"
	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/scheduler/usage"
)

func TestUsageIsReportedForTheDaysAskedFor(t *testing.T) {
	cluster := clustertest.Start(t, localcluster.Options{})
	if err := install.Install(t.Context(), cluster.Config, install.DefaultNamespace); err != nil {
		t.Fatal(err)
	}
	// On the nth of the month, ada holds n GPUs in vision and a user with a formula for a name holds one in speech.
	for n := 1; n <= 4; n++ {
		day := usage.Day{Start: time.Date(2025, 3, n, 0, 0, 0, 0, time.UTC)}
		day.Through = day.Start.AddDate(0, 0, 1)
		var books ledger.Ledger
		books.Book(ledger.Key{Queue: "vision", User: "ada"}, day.Start, day.Through, ledger.Tally{GPU: float64(n)})
		books.Book(ledger.Key{Queue: "speech", User: "=1+1"}, day.Start, day.Through, ledger.Tally{GPU: 1, Charged: 1})
		day.Entries = books.Entries(day.Start, day.Through)
		record := &corev1.ConfigMap{}
		if err := day.Fill(record); err != nil {
			t.Fatal(err)
		}
		if _, err := cluster.Client.CoreV1().ConfigMaps(install.DefaultNamespace).Create(t.Context(), record, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ args, rows, refusal string }{
		{args: "--from 2025-03-02 --to 2025-03-03 --by queue", rows: "speech,48,48,0,0 vision,120,0,0,0"},
		{args: "--days 2 --to 2025-03-04 --by day --queue vision", rows: "2025-03-03,72,0,0,0 2025-03-04,96,0,0,0"},
		{args: "--from 2025-03-04 --by user", rows: "'=1+1,24,24,0,0 ada,96,0,0,0"},
		{args: "--from 2025-01-01 --user ada --by queue", rows: "vision,240,0,0,0"},
		{args: "--to 2025-02-28"},
		{args: "--from 2025-03-03 --to 2025-03-02", refusal: "--from 2025-03-03 is after the last day, 2025-03-02"},
		{args: "--from 3/2/2025", refusal: "use a date such as"},
		{args: "--from 2025-03-01 --queue vison", refusal: "did you mean vision?"},
	} {
		var stdout, stderr strings.Builder
		status := run(t.Context(), append(strings.Fields("usage -o csv "+c.args), "--kubeconfig", cluster.Kubeconfig), nil, &stdout, &stderr)
		_, rows, _ := strings.Cut(stdout.String(), "\n")
		if strings.Join(strings.Fields(rows), " ") != c.rows || (status == 0) != (c.refusal == "") || !strings.Contains(stderr.String(), c.refusal) {
			t.Errorf("allot usage %s: status %d, with\n%s%s", c.args, status, &stdout, &stderr)
		}
	}
}
