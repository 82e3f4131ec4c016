package e2b

import (
	"cmp"
	"time"

	"allot.sh/allot/internal/sandbox/records"
)

// The states, as E2B has them.
const (
	running = "running"
	paused  = "paused"
)

// access is what a client needs to use a sandbox. It has no domain, so the client's own setting counts.
type access struct {
	ID       string `json:"sandboxID"`
	Template string `json:"templateID"`
	Alias    string `json:"alias"`
	// Client means nothing, but Python's client fails without it.
	Client       string `json:"clientID"`
	EnvdVersion  string `json:"envdVersion"`
	Token        string `json:"envdAccessToken,omitempty"`
	TrafficToken string `json:"trafficAccessToken,omitempty"`
}

type detail struct {
	access
	State     string            `json:"state"`
	Started   time.Time         `json:"startedAt"`
	Ends      time.Time         `json:"endAt"`
	CPUs      int64             `json:"cpuCount"`
	MemoryMiB int64             `json:"memoryMB"`
	DiskMiB   int64             `json:"diskSizeMB"`
	Metadata  map[string]string `json:"metadata"`
	Network   struct {
		AllowPublicTraffic bool   `json:"allowPublicTraffic"`
		MaskRequestHost    string `json:"maskRequestHost,omitempty"`
	} `json:"network"`
	Lifecycle struct {
		OnTimeout  string `json:"onTimeout"`
		AutoResume bool   `json:"autoResume"`
	} `json:"lifecycle"`
}

func showAccess(s records.Sandbox) access {
	shown := access{ID: s.Name, Template: s.Template.Name, Alias: s.Template.Name, Client: "allot", EnvdVersion: envdVersion, Token: s.E2B.Token}
	if s.E2B.PrivatePorts {
		shown.TrafficToken = trafficToken(s)
	}
	return shown
}

func showWithTokens(s records.Sandbox) detail {
	limits := s.Template.Limits
	shown := detail{
		access: showAccess(s), State: running, Started: s.E2B.Started, Ends: cmp.Or(s.Expires, time.Now().UTC().Truncate(time.Millisecond)),
		CPUs: limits.CPU.Value(), MemoryMiB: limits.Memory.Value() >> 20, DiskMiB: s.Template.Disk() >> 20, Metadata: s.Metadata,
	}
	if isPaused(s) {
		shown.State = paused
	}
	shown.Network.AllowPublicTraffic, shown.Network.MaskRequestHost = !s.E2B.PrivatePorts, s.E2B.HostMask
	shown.Lifecycle.OnTimeout, shown.Lifecycle.AutoResume = "kill", s.E2B.AutoResume
	if s.E2B.AutoPause {
		shown.Lifecycle.OnTimeout = "pause"
	}
	return shown
}

func showList(sandboxes []records.Sandbox) []detail {
	shown := make([]detail, len(sandboxes))
	for i, s := range sandboxes {
		shown[i] = showWithTokens(s)
		shown[i].Token, shown[i].TrafficToken = "", ""
	}
	return shown
}
