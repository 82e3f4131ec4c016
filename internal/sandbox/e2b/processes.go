package e2b

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"syscall"

	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/e2b/envdpb"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

type processStream = stream[envdpb.ProcessResponse]

var nothing = &envdpb.Empty{}

// start runs a command. It outlives the call, but is killed when the call's timeout is up, as at E2B.
func (c *call) start(ctx context.Context, in *envdpb.StartRequest, out *processStream) error {
	command := in.GetProcess()
	e := guest.Exec{OpenStdin: !isFalse(in.Stdin), Tag: in.GetTag()}
	e.Process = guest.Process{
		Command: append([]string{command.GetCmd()}, command.GetArgs()...), Env: map[string]string{}, Dir: c.locate(command.GetCwd()), User: c.guest.User,
	}
	maps.Copy(e.Env, c.sandbox.Env)
	maps.Copy(e.Env, command.GetEnvs())
	if in.GetPty() != nil {
		e.Terminal = new(sizeOf(in.GetPty()))
	}
	e.TimeoutMillis, _ = strconv.ParseInt(c.header.Get("Connect-Timeout-Ms"), 10, 64) // Connect has checked it
	_, err := c.guest.Exec(ctx, e, relay(out))
	if mayLackHome := command.GetCwd() == "" && c.sandbox.Template.Dir == ""; mayLackHome && fault.CodeOf(err) == fault.Invalid && !out.isOpen() {
		e.Dir = "/"
		_, err = c.guest.Exec(ctx, e, relay(out))
	}
	return err
}

func sizeOf(t *envdpb.Terminal) guest.Size {
	return guest.Size{Rows: uint16(min(t.GetSize().GetRows(), math.MaxUint16)), Columns: uint16(min(t.GetSize().GetCols(), math.MaxUint16))}
}

// attach follows what a process writes from now on.
func (c *call) attach(ctx context.Context, in *envdpb.ProcessRequest, out *processStream) error {
	id, err := c.choose(ctx, in.GetProcess())
	if err == nil {
		_, err = c.guest.Attach(ctx, id, guest.End, relay(out))
	}
	return err
}

// relay passes on a process's events.
func relay(out *processStream) client.Handler {
	wrap := func(e *envdpb.ProcessEvent) *envdpb.ProcessResponse { return &envdpb.ProcessResponse{Event: e} }
	hasTerminal := false
	return func(e guest.Event) error {
		if e.Dropped > 0 {
			e.Stderr = fmt.Appendf(nil, "allot: %d bytes of output were dropped here, since nobody was reading\n", e.Dropped)
		}
		switch {
		case e.Process != nil:
			hasTerminal = e.Process.Terminal != nil
			return out.open(wrap(&envdpb.ProcessEvent{Start: &envdpb.Started{Pid: uint32(e.Process.PID)}}), wrap(&envdpb.ProcessEvent{Keepalive: nothing}))
		case e.ExitCode != nil:
			return out.send(wrap(&envdpb.ProcessEvent{End: showEnd(e)}))
		case hasTerminal:
			return out.send(wrap(&envdpb.ProcessEvent{Data: &envdpb.Output{Pty: append(e.Stdout, e.Stderr...)}}))
		}
		return out.send(wrap(&envdpb.ProcessEvent{Data: &envdpb.Output{Stdout: e.Stdout, Stderr: e.Stderr}}))
	}
}

func showEnd(e guest.Event) *envdpb.Ended {
	end := &envdpb.Ended{ExitCode: int32(*e.ExitCode), Exited: true, Status: fmt.Sprint("exit status ", *e.ExitCode)}
	if e.Signal != 0 {
		end = &envdpb.Ended{ExitCode: -1, Status: "signal: " + syscall.Signal(e.Signal).String()}
	}
	if end.GetExitCode() != 0 {
		end.Error = &end.Status
	}
	return end
}

// alive returns the processes that have not ended.
func (c *call) alive(ctx context.Context) ([]guest.Status, error) {
	all, err := c.guest.Processes(ctx)
	return slices.DeleteFunc(all, func(p guest.Status) bool { return p.ExitCode != nil || len(p.Command) == 0 }), err
}

// choose returns what the guest knows a process by.
func (c *call) choose(ctx context.Context, selector *envdpb.Selector) (id string, err error) {
	if selector.GetTag() == "" {
		return fmt.Sprint(selector.GetPid()), nil
	}
	processes, err := c.alive(ctx)
	if err != nil {
		return "", err
	}
	for _, p := range processes {
		if p.Tag == selector.GetTag() {
			return p.ID, nil
		}
	}
	return "", fault.NotFound.Errorf("no process has the tag %.80q", selector.GetTag())
}

func (c *call) listProcesses(ctx context.Context, _ *envdpb.Empty) (*envdpb.Processes, error) {
	processes, err := c.alive(ctx)
	list := &envdpb.Processes{}
	for _, p := range processes {
		maps.DeleteFunc(p.Env, func(name, value string) bool { // the sandbox's own are never shown
			own, has := c.sandbox.Env[name]
			return has && own == value
		})
		shown := &envdpb.Process{Pid: uint32(p.PID), Config: &envdpb.Command{Cmd: p.Command[0], Args: p.Command[1:], Envs: p.Env}}
		if p.Dir != c.locate("") {
			shown.Config.Cwd = &p.Dir
		}
		if p.Tag != "" {
			shown.Tag = &p.Tag
		}
		list.Processes = append(list.Processes, shown)
	}
	return list, err
}

// steer does something to the process that a selector names.
func (c *call) steer(ctx context.Context, selector *envdpb.Selector, do func(id string) error) (*envdpb.Empty, error) {
	id, err := c.choose(ctx, selector)
	if err != nil {
		return nil, err
	}
	return nothing, do(id)
}

func (c *call) sendInput(ctx context.Context, in *envdpb.InputRequest) (*envdpb.Empty, error) {
	return c.steer(ctx, in.GetProcess(), func(id string) error {
		return c.guest.Input(ctx, id, append(in.GetInput().GetStdin(), in.GetInput().GetPty()...))
	})
}

func (c *call) closeInput(ctx context.Context, in *envdpb.ProcessRequest) (*envdpb.Empty, error) {
	return c.steer(ctx, in.GetProcess(), func(id string) error { return c.guest.CloseInput(ctx, id) })
}

func (c *call) resize(ctx context.Context, in *envdpb.ResizeRequest) (*envdpb.Empty, error) {
	if in.GetPty() == nil {
		return nothing, nil
	}
	return c.steer(ctx, in.GetProcess(), func(id string) error { return c.guest.Resize(ctx, id, sizeOf(in.GetPty())) })
}

func (c *call) signal(ctx context.Context, in *envdpb.SignalRequest) (*envdpb.Empty, error) {
	if in.GetSignal() == envdpb.Signal_SIGNAL_UNSPECIFIED {
		return nil, fault.Invalid.Errorf("the signal must be SIGNAL_SIGTERM, SIGNAL_SIGKILL or a number")
	}
	return c.steer(ctx, in.GetProcess(), func(id string) error {
		return recode(c.guest.Signal(ctx, id, int(in.GetSignal())), fault.Conflict, fault.NotFound) // it has ended
	})
}
