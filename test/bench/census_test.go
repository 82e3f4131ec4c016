//go:build linux

package bench

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/ptr"

	"allot.sh/allot/internal/scheduler/usage"
)

var eventResource = corev1.SchemeGroupVersion.WithResource("events")

// census is how many objects a cluster has of each kind, without events, and without the one record of usage for each day.
type census map[string]int

func (r *rig) census() census {
	served, err := r.Client.Discovery().ServerPreferredResources()
	r.Must(err)
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, served))
	r.Must(err)
	counts := census{}
	for resource := range resources {
		if resource.Resource != eventResource.Resource {
			counts[resource.GroupResource().String()] = r.count(resource)
		}
	}
	days := map[string]bool{}
	for _, record := range r.watches.UsageRecords.List() {
		if day, err := usage.DayOf(record.Name); err == nil {
			days[day.String()] = true
		}
	}
	counts["configmaps"] -= len(days)
	return counts
}

func (r *rig) count(resource schema.GroupVersionResource) int {
	list, err := r.Dynamic.Resource(resource).List(r.Context(), metav1.ListOptions{Limit: 1})
	r.Must(err)
	return len(list.Items) + int(ptr.Deref(list.GetRemainingItemCount(), 0))
}

// writes returns the API server's count of the requests that change something, and have all of these labels, such as resource="pods".
func (r *rig) writes(labels ...string) float64 {
	return sum(r.serverMetrics(), "apiserver_request_total", func(line string) bool {
		return hasAll(line, labels) && !strings.Contains(line, `verb="GET"`) && !strings.Contains(line, `verb="LIST"`) && !strings.Contains(line, `verb="WATCH"`)
	})
}

func (r *rig) serverMetrics() []byte {
	page, err := r.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(r.Context())
	r.Must(err)
	return page
}

// counter returns the total of one of Allot's own. The dashboard must be served.
func (r *rig) counter(name string) float64 {
	return sum(r.get(r.dashboard, "metrics"), name, func(string) bool { return true })
}

func hasAll(line string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
}

// sum adds up the chosen series of one metric on a page.
func sum(page []byte, metric string, chosen func(line string) bool) (total float64) {
	for line := range strings.Lines(string(page)) {
		if fields := strings.Fields(line); strings.HasPrefix(line, metric) && strings.ContainsAny(line[len(metric):][:1], "{ ") && chosen(line) {
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			total += value
		}
	}
	return total
}
