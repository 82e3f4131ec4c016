//go:build nvml

package gpu

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// unknownMemory is NVML_VALUE_NOT_AVAILABLE.
const unknownMemory = math.MaxUint64

type driver struct {
	nvml    nvml.Interface
	version string
	devices []Device
	handles map[string]nvml.Device

	mu      sync.Mutex
	sampled map[string]uint64 // the time of each GPU's newest sample, as NVML counts it
}

// Open loads the driver's library.
func Open() (Driver, error) { return OpenLibrary(nvml.New()) }

// OpenLibrary starts a library and lists its GPUs.
func OpenLibrary(library nvml.Interface) (Driver, error) {
	switch status := library.Init(); status {
	case nvml.SUCCESS:
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return nil, errors.New("cannot load libnvidia-ml.so.1: NVIDIA's driver must be installed, and a container must run under NVIDIA's runtime")
	default:
		return nil, failed("start", status)
	}
	d := &driver{nvml: library, handles: map[string]nvml.Device{}, sampled: map[string]uint64{}}
	if err := d.list(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func failed(action string, status nvml.Return) error {
	if status == nvml.SUCCESS {
		return nil
	}
	return fmt.Errorf("NVML cannot %s: %w", action, status)
}

func (d *driver) list() error {
	var status nvml.Return
	if d.version, status = d.nvml.SystemGetDriverVersion(); status != nvml.SUCCESS {
		return failed("read the driver's version", status)
	}
	count, status := d.nvml.DeviceGetCount()
	if status != nvml.SUCCESS {
		return failed("count the GPUs", status)
	}
	var failures error
	for index := range count {
		failures = errors.Join(failures, failed(fmt.Sprint("read GPU ", index), d.add(index)))
	}
	// One GPU that has fallen off the bus must not stop the others from being shared.
	if len(d.devices) > 0 {
		return nil
	}
	return failures
}

func (d *driver) add(index int) nvml.Return {
	handle, status := d.nvml.DeviceGetHandleByIndex(index)
	if status != nvml.SUCCESS {
		return status
	}
	if mode, _, status := handle.GetMigMode(); status == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE {
		return nvml.SUCCESS
	}
	uuid, status := handle.GetUUID()
	if status != nvml.SUCCESS {
		return status
	}
	memory, status := handle.GetMemoryInfo()
	if status == nvml.SUCCESS {
		d.devices, d.handles[uuid] = append(d.devices, Device{index, uuid, memory.Total}), handle
	}
	return status
}

func (d *driver) Version() string   { return d.version }
func (d *driver) Devices() []Device { return d.devices }
func (d *driver) Close()            { _ = d.nvml.Shutdown() }

// has must come before a call that older drivers lack, which would end the process.
func (d *driver) has(function string) bool {
	return d.nvml.Extensions().LookupSymbol(function) == nil
}

func (d *driver) handle(uuid string) (nvml.Device, error) {
	if handle, ok := d.handles[uuid]; ok {
		return handle, nil
	}
	return nil, fmt.Errorf("this node has no GPU %s", uuid)
}

func (d *driver) limitable(uuid string) (nvml.Device, error) {
	if !d.has("nvmlDeviceSetMemoryLimits_v1") || !d.has("nvmlDeviceGetMemoryLimits_v1") {
		return nil, fmt.Errorf("driver %s has no memory limits, which came with 615", d.version)
	}
	return d.handle(uuid)
}

func (d *driver) SetLimits(uuid, cgroup string, limits Limits) error {
	handle, err := d.limitable(uuid)
	if err != nil {
		return err
	}
	return failed("set memory limits on "+uuid, handle.SetMemoryLimits_v1(cgroup, limits.Request, limits.Limit))
}

func (d *driver) Limits(uuid, cgroup string) (Limits, error) {
	handle, err := d.limitable(uuid)
	if err != nil {
		return Limits{}, err
	}
	limits, status := handle.GetMemoryLimits_v1(cgroup)
	if status == nvml.ERROR_NOT_FOUND {
		return NoLimits, nil
	}
	return Limits{limits.SoftLimit, limits.HardLimit}, failed("read memory limits on "+uuid, status)
}

func (d *driver) Sample(uuid string) (Sample, error) {
	handle, err := d.handle(uuid)
	if err != nil {
		return Sample{}, err
	}
	memory, status := handle.GetMemoryInfo()
	if status != nvml.SUCCESS {
		return Sample{}, failed("read the memory of "+uuid, status)
	}
	rates, status := handle.GetUtilizationRates()
	if status != nvml.SUCCESS {
		return Sample{}, failed("read the utilization of "+uuid, status)
	}
	s := Sample{Memory: memory.Used, Percent: rates.Gpu, Processes: map[uint32]Process{}}
	if status := d.addMemory(handle, &s); status != nvml.SUCCESS {
		return Sample{}, failed("list the processes on "+uuid, status)
	}
	return s, failed("read the processes' utilization of "+uuid, d.addCompute(uuid, handle, &s))
}

func (d *driver) addMemory(handle nvml.Device, s *Sample) nvml.Return {
	lists := []func() ([]nvml.ProcessInfo, nvml.Return){handle.GetComputeRunningProcesses, handle.GetGraphicsRunningProcesses}
	if d.has("nvmlDeviceGetMPSComputeRunningProcesses") {
		lists = append(lists, handle.GetMPSComputeRunningProcesses)
	}
	for i, list := range lists {
		processes, status := list()
		if status != nvml.SUCCESS && (i == 0 || status != nvml.ERROR_NOT_SUPPORTED) {
			return status
		}
		for _, p := range processes {
			if p.UsedGpuMemory == unknownMemory {
				p.UsedGpuMemory = 0
			}
			// Each list that has a process gives all of its memory.
			s.Processes[p.Pid] = Process{Memory: max(s.Processes[p.Pid].Memory, p.UsedGpuMemory)}
		}
	}
	return nvml.SUCCESS
}

func (d *driver) addCompute(uuid string, handle nvml.Device, s *Sample) nvml.Return {
	d.mu.Lock()
	defer d.mu.Unlock()
	samples, status := handle.GetProcessUtilization(d.sampled[uuid])
	switch {
	case status == nvml.ERROR_NOT_SUPPORTED:
		return nvml.SUCCESS
	case status == nvml.ERROR_NOT_FOUND || status == nvml.ERROR_INSUFFICIENT_SIZE && len(samples) == 0: // nothing ran
		samples = nil
	case status != nvml.SUCCESS:
		return status
	}
	s.PerProcess = true
	newest := map[uint32]uint64{}
	for _, sample := range samples {
		p := s.Processes[sample.Pid]
		if sample.TimeStamp >= newest[sample.Pid] {
			p.Percent, newest[sample.Pid] = sample.SmUtil, sample.TimeStamp
		}
		p.Busy = p.Busy || max(sample.SmUtil, sample.EncUtil, sample.DecUtil) > 0
		s.Processes[sample.Pid], d.sampled[uuid] = p, max(d.sampled[uuid], sample.TimeStamp)
	}
	return nvml.SUCCESS
}
