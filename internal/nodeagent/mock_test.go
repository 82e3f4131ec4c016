//go:build nvml

package nodeagent

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"

	"allot.sh/allot/internal/nodeagent/gpu"
)

const cardMiB = 16384

// card is a mock GPU, and what it will say.
type card struct {
	*mock.Device
	percent                uint32
	compute, graphics, mps []nvml.ProcessInfo
	samples                []nvml.ProcessUtilizationSample
	limits                 map[string]nvml.MemoryLimits_v1
}

func newCard(uuid string) *card {
	c := &card{limits: map[string]nvml.MemoryLimits_v1{}}
	c.Device = &mock.Device{
		GetUUIDFunc:                       func() (string, nvml.Return) { return uuid, nvml.SUCCESS },
		GetMigModeFunc:                    func() (int, int, nvml.Return) { return 0, 0, nvml.ERROR_NOT_SUPPORTED },
		GetMemoryInfoFunc:                 func() (nvml.Memory, nvml.Return) { return nvml.Memory{Total: cardMiB << 20, Used: 5000}, nvml.SUCCESS },
		GetUtilizationRatesFunc:           func() (nvml.Utilization, nvml.Return) { return nvml.Utilization{Gpu: c.percent}, nvml.SUCCESS },
		GetComputeRunningProcessesFunc:    func() ([]nvml.ProcessInfo, nvml.Return) { return c.compute, nvml.SUCCESS },
		GetGraphicsRunningProcessesFunc:   func() ([]nvml.ProcessInfo, nvml.Return) { return c.graphics, nvml.SUCCESS },
		GetMPSComputeRunningProcessesFunc: func() ([]nvml.ProcessInfo, nvml.Return) { return c.mps, nvml.SUCCESS },
		GetProcessUtilizationFunc: func(since uint64) (newer []nvml.ProcessUtilizationSample, _ nvml.Return) {
			for _, sample := range c.samples {
				if sample.TimeStamp > since {
					newer = append(newer, sample)
				}
			}
			if newer == nil {
				return nil, nvml.ERROR_NOT_FOUND
			}
			return newer, nvml.SUCCESS
		},
		SetMemoryLimits_v1Func: func(cgroup string, soft, hard uint64) nvml.Return {
			c.limits[cgroup] = nvml.MemoryLimits_v1{SoftLimit: soft, HardLimit: hard}
			return nvml.SUCCESS
		},
		GetMemoryLimits_v1Func: func(cgroup string) (nvml.MemoryLimits_v1, nvml.Return) { return c.limits[cgroup], nvml.SUCCESS },
	}
	return c
}

// machine is a node with the GPUs GPU-0 and GPU-1, and folders for its processes and cgroups.
type machine struct {
	Host
	cards   []*card
	nvml    *mock.Interface
	symbols *mock.ExtendedInterface
}

func newMachine(t *testing.T) *machine {
	m := &machine{Host: Host{Proc: t.TempDir(), Cgroups: t.TempDir()}, cards: []*card{newCard("GPU-0"), newCard("GPU-1")}}
	writeFile(t, filepath.Join(m.Cgroups, "cgroup.controllers"), "")
	m.symbols = &mock.ExtendedInterface{LookupSymbolFunc: func(string) error { return nil }}
	m.nvml = &mock.Interface{
		InitFunc:                   func() nvml.Return { return nvml.SUCCESS },
		ShutdownFunc:               func() nvml.Return { return nvml.SUCCESS },
		ExtensionsFunc:             func() nvml.ExtendedInterface { return m.symbols },
		SystemGetDriverVersionFunc: func() (string, nvml.Return) { return "580.1", nvml.SUCCESS },
		DeviceGetCountFunc:         func() (int, nvml.Return) { return len(m.cards), nvml.SUCCESS },
		DeviceGetHandleByIndexFunc: func(i int) (nvml.Device, nvml.Return) { return m.cards[i].Device, nvml.SUCCESS },
	}
	m.open(t)
	return m
}

func (m *machine) open(t *testing.T) {
	t.Helper()
	var err error
	if m.Driver, err = gpu.OpenLibrary(m.nvml); err != nil {
		t.Fatal(err)
	}
}

func (m *machine) addProcess(t *testing.T, pid uint32, membership string) {
	writeFile(t, filepath.Join(m.Proc, fmt.Sprint(pid), "cgroup"), membership+"\n")
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
