package nodeagent

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"allot.sh/allot/internal/nodeagent/nodestatus"
)

// stalled is how long the main loop may go without coming round.
const stalled = 2 * time.Minute

var (
	deviceLabels = []string{"gpu_uuid", "gpu"}
	podLabels    = []string{"namespace", "pod", "pod_uuid"}
	useLabels    = []string{"namespace", "pod", "pod_uuid", "gpu_uuid", "gpu"}

	// These have the names that NVIDIA's fractioning operator gives them.
	podMemory = prometheus.NewDesc("gpu_fractioning_gpu_memory_used_bytes", "GPU memory that a pod's processes use.", useLabels, nil)
	podSMs    = prometheus.NewDesc("gpu_fractioning_gpu_sm_utilization_percent", "Use of a GPU's SMs by a pod's processes.", useLabels, nil)
	podShare  = prometheus.NewDesc("gpu_fractioning_gpu_sm_utilization_percent_normalized", "SM use over the pod's share of the GPU, at most 100.", useLabels, nil)

	podIdle       = prometheus.NewDesc("allot_pod_gpu_idle_seconds", "How long a pod has used none of the GPUs that it holds.", podLabels, nil)
	deviceUp      = prometheus.NewDesc("allot_gpu_up", "Whether NVML could read a GPU.", deviceLabels, nil)
	deviceSize    = prometheus.NewDesc("allot_gpu_memory_total_bytes", "A GPU's memory.", deviceLabels, nil)
	deviceMemory  = prometheus.NewDesc("allot_gpu_memory_used_bytes", "GPU memory in use.", deviceLabels, nil)
	devicePercent = prometheus.NewDesc("allot_gpu_utilization_percent", "Share of time in which a kernel ran on a GPU.", deviceLabels, nil)
)

// Describe makes this an unchecked collector.
func (*meter) Describe(chan<- *prometheus.Desc) {}

// Collect leaves out whatever could not be measured: a zero would say that it is idle.
func (m *meter) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	devices, idle := m.last()
	for i, device := range m.Driver.Devices() {
		index := strconv.Itoa(device.Index)
		gauge(deviceSize, float64(device.Memory), device.UUID, index)
		if devices == nil || devices[i].err != nil {
			gauge(deviceUp, 0, device.UUID, index)
			continue
		}
		d := devices[i]
		gauge(deviceUp, 1, d.UUID, index)
		gauge(deviceMemory, float64(d.Sample.Memory), d.UUID, index)
		gauge(devicePercent, float64(d.Percent), d.UUID, index)
		for _, use := range d.pods {
			labels := []string{use.Namespace, use.Name, string(use.UID), d.UUID, index}
			gauge(podMemory, float64(use.memory), labels...)
			if d.PerProcess {
				gauge(podSMs, float64(use.percent), labels...)
				gauge(podShare, min(float64(use.percent)/use.share, 100), labels...)
			}
		}
	}
	for _, p := range idle {
		gauge(podIdle, time.Since(p.since).Truncate(time.Second).Seconds(), p.Namespace, p.Name, string(p.UID))
	}
}

// listen serves metrics and probes until stop is called. An address with no host means loopback.
func (a *agent) listen(ctx context.Context) (stop func(), err error) {
	address := a.Listen
	if len(address) > 0 && address[0] == ':' {
		address = "127.0.0.1" + address
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w", err)
	}
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(a.meter)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if a.hasStalled() {
			http.Error(w, "the agent has stalled", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if status := a.status.Load(); status.Reason != nodestatus.Ready {
			http.Error(w, status.Message, http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: requestTimeout}
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }, nil
}

func (a *agent) hasStalled() bool { return time.Since(time.Unix(a.ticked.Load(), 0)) > stalled }
