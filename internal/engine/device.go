package engine

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"allot.sh/allot/internal/model"
)

// device is one GPU that fractions share. While it is open in a view it takes a
// whole GPU and, for its reservation pod, a slot from that view's load.
type device struct {
	id    string // empty until a pod is given it
	loads [len(allViews)]deviceLoad
	// closed devices take no new users, since their reservation pod is going or has gone.
	closed       bool
	reservations []*pod
}

// deviceLoad keeps shares and MiB apart, so that it does not depend on the node's fact.
type deviceLoad struct {
	share, mib int64
	users      int
	reserved   int // reservation pods
	// modes counts the users by mode. A trial mixes them when it tries giving a victim back.
	modes []model.NamedAmount
}

func (l *deviceLoad) allIn(mode string) bool { return amountOf(l.modes, mode) == int64(l.users) }

func (l *deviceLoad) open() bool { return l.users+l.reserved > 0 }

// Room on a device is counted in millionths of a MiB, so that both ways of asking
// are exact. A device of unknown size counts as one of nominalMiB.
const nominalMiB = 1000

func (n *node) deviceSize() int64 {
	if n.GPUMiB == 0 {
		return nominalMiB * model.OneGPU
	}
	return max(0, n.GPUMiB-n.pool.settings.GPUReserveMiB) * model.OneGPU
}

func (n *node) deviceRoom(share, mib int64) int64 {
	if n.GPUMiB == 0 {
		return share*nominalMiB + min(mib, 1)*(nominalMiB*model.OneGPU+1) // a request in MiB cannot be judged
	}
	return share*n.GPUMiB + mib*model.OneGPU
}

// portion is what the shape takes of each of its devices on this node.
func (n *node) portion(s *shape) int64 { return n.deviceRoom(s.fraction.Share, s.fraction.MiB) }

func (n *node) leftOn(d *device, v view) int64 {
	return n.deviceSize() - n.deviceRoom(d.loads[v].share, d.loads[v].mib)
}

// chargeOn returns what a pod costs its queue on GPUs of this size: a fraction in hundredths of each.
func (s *shape) chargeOn(gpuMiB int64) model.Amounts {
	const cent = model.OneGPU / 100
	charge, f := s.Amounts, s.fraction
	cents := (f.Share + cent/2) / cent
	if f.MiB > 0 && gpuMiB > 0 {
		cents = min(100, (100*f.MiB+gpuMiB-1)/gpuMiB)
	}
	charge[model.GPU] += s.otherGPUs + max(cents, 1)*cent*int64(f.Devices)
	return charge
}

// countDevices adds the pod to its devices, or with a negative sign takes it off.
func (n *node) countDevices(p *pod, v view, sign int) {
	for _, d := range p.devices {
		l := &d.loads[v]
		was, known := l.open(), d.loads[present].open() || d.loads[later].open()
		if f := &p.shape.fraction; p.Reserves == "" {
			l.share, l.mib, l.users = l.share+int64(sign)*f.Share, l.mib+int64(sign)*f.MiB, l.users+sign
			l.modes = addNamed(l.modes, f.Mode, int64(sign))
		} else if v == present || p.state == stuck {
			l.reserved += sign // later, it lasts only as long as its users
		}
		if l.open() == was {
			continue
		}
		n.loads[v].amounts[model.GPU] += int64(sign) * model.OneGPU
		n.loads[v].slots += sign
		if !known {
			n.devices = append(n.devices, d)
		} else if !d.loads[present].open() && !d.loads[later].open() {
			n.devices = slices.DeleteFunc(n.devices, func(other *device) bool { return other == d })
		}
	}
}

// devicesNamed returns the devices that a bound pod's fact names.
func (n *node) devicesNamed(p *pod) []*device {
	ids := p.Devices
	if p.Reserves != "" {
		ids = []string{p.Reserves}
	}
	if len(ids) == 0 {
		return nil
	}
	return n.devicesWithIDs(ids, p.devices)
}

// devicesWithIDs finds each device among the node's and some others, or else makes it.
func (n *node) devicesWithIDs(ids []string, others []*device) []*device {
	devices, known := make([]*device, len(ids)), slices.Concat(n.devices, others)
	for i, id := range ids {
		devices[i] = &device{id: id}
		if j := slices.IndexFunc(known, func(d *device) bool { return d.id == id }); j >= 0 {
			devices[i] = known[j]
		}
	}
	return devices
}

// takes reports whether the device has room for the shape in every view.
func (n *node) takes(d *device, s *shape, views []view) bool {
	return !slices.ContainsFunc(views, func(v view) bool {
		return !d.loads[v].allIn(s.fraction.Mode) || n.leftOn(d, v) < n.portion(s)
	})
}

// canOpen reports whether the node has a whole GPU and a slot for each of the devices that is
// not open, and a slot for the pod. A node that has lost a GPU takes no fraction, since it may be that one.
func (n *node) canOpen(devices []*device, views []view) bool {
	return !slices.ContainsFunc(views, func(v view) bool {
		opened, l := 0, &n.loads[v]
		for _, d := range devices {
			if d == nil || !d.loads[v].open() {
				opened++
			}
		}
		return len(devices) > 0 && (l.amounts[model.GPU]+int64(opened)*model.OneGPU > n.Size.Amounts[model.GPU] || l.slots+opened >= n.Slots)
	})
}

// chooseDevices appends the best devices for a fraction, with nil for each new one, and reports whether there are enough.
func (n *node) chooseDevices(chosen []*device, s *shape, views []view) ([]*device, bool) {
	portion, size := n.portion(s), n.deviceSize()
	if !n.Sharing || portion > size {
		return chosen, false
	}
	for len(chosen) < s.fraction.Devices {
		var best *device
		found, least := n.canOpen(append(chosen, nil), views), n.deviceCost(size, portion)
		for _, d := range n.devices {
			if d.closed || slices.Contains(chosen, d) || !n.takes(d, s, views) || !n.canOpen(append(chosen, d), views) {
				continue
			}
			c := n.deviceCost(n.leftOn(d, later), portion)
			if !found || c < least || c == least && (best == nil || cmp.Or(cmp.Compare(n.leftOn(d, later), n.leftOn(best, later)), cmp.Compare(d.id, best.id)) < 0) {
				best, found, least = d, true, c
			}
		}
		if !found {
			return chosen, false
		}
		chosen = append(chosen, best)
	}
	return chosen, true
}

func (n *node) hasDevices(s *shape, views []view) bool {
	var buffer [8]*device
	_, enough := n.chooseDevices(buffer[:0], s, views)
	return enough
}

// giveDevices sets the devices of a fraction that is about to be seated on the node.
func (n *node) giveDevices(p *pod, views []view) {
	if p.shape.fraction.Devices == 0 {
		return
	}
	p.devices, _ = n.chooseDevices(nil, p.shape, views)
	for i, d := range p.devices {
		if d == nil {
			p.devices[i] = &device{}
		}
	}
}

// fractionsIn returns how many pods of the shape so many whole GPUs would hold.
func (n *node) fractionsIn(s *shape, gpus int64) int {
	if s.fraction.Devices == 0 {
		return plenty
	}
	if !n.Sharing || gpus < int64(s.fraction.Devices)*model.OneGPU {
		return 0
	}
	return int(gpus / model.OneGPU * (n.deviceSize() / max(n.portion(s), 1)) / int64(s.fraction.Devices))
}

// fractionRoom returns how many more pods of the shape the node's GPUs might hold.
func (n *node) fractionRoom(s *shape, v view) int {
	if s.fraction.Devices == 0 || !n.Sharing {
		return n.fractionsIn(s, 0)
	}
	portion := max(n.portion(s), 1)
	portions := max(0, n.Size.Amounts[model.GPU]-n.loads[v].amounts[model.GPU]) / model.OneGPU * (n.deviceSize() / portion)
	for _, d := range n.devices {
		if d.loads[v].open() {
			portions += max(0, n.leftOn(d, v)) / portion
		}
	}
	return int(portions) / s.fraction.Devices
}

// nameDevices returns the IDs of the devices that a pod has just been given, making one up for each new device.
func (e *Engine) nameDevices(p *pod) (ids []string) {
	for i, d := range p.devices {
		for try := 0; d.id == ""; try++ {
			sum := sha256.Sum256(key(nil).text(string(p.ID)).text(p.node.Name).number(e.now.UnixNano()).count(i).count(try))
			id := fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
			if !slices.ContainsFunc(p.node.devices, func(other *device) bool { return other.id == id }) {
				d.id = id
			}
		}
		ids = append(ids, d.id)
	}
	return ids
}

// watchDevices keeps track of a device's reservation pods, and notes the devices that may have lost their last user.
func (e *Engine) watchDevices(p *pod, sign int) {
	for _, d := range p.devices {
		switch {
		case p.Reserves == "":
		case sign > 0:
			d.reservations, d.closed = append(d.reservations, p), d.closed || p.state != bound
		default:
			d.reservations = slices.DeleteFunc(d.reservations, func(other *pod) bool { return other == p })
		}
		if len(d.reservations) > 0 {
			e.maybeIdle = append(e.maybeIdle, d)
		}
	}
}

// closeIdleDevices decides, so that no new user can race with the deletion, which reservation pods go.
func (e *Engine) closeIdleDevices() {
	for _, d := range e.maybeIdle {
		if !d.closed && len(d.reservations) > 0 && d.loads[present].users+d.loads[later].users == 0 {
			d.closed = true
			for _, p := range d.reservations {
				e.out.Idle = append(e.out.Idle, p.ID)
			}
		}
	}
	e.maybeIdle = nil
	slices.Sort(e.out.Idle)
}

// mode returns that of the device's users. Any will do if they differ, since no more can then join them.
func (l *deviceLoad) mode() string {
	for _, m := range l.modes {
		if m.Amount > 0 {
			return m.Name
		}
	}
	return ""
}
