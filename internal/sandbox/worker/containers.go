package worker

import (
	"maps"
	"net"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/machine"
)

// startMessage returns what has a guest start a template's containers.
func startMessage(t sandbox.Template) guest.Start {
	var all []guest.Container
	for _, c := range t.AllContainers() {
		env := map[string]string{}
		if len(t.Egress) > 0 {
			proxy, direct := "http://"+net.JoinHostPort(machine.HostAddress, machine.ProxyPort), "localhost,127.0.0.1"
			env = map[string]string{"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": direct, "http_proxy": proxy, "https_proxy": proxy, "no_proxy": direct}
		}
		maps.Copy(env, c.Env)
		all = append(all, guest.Container{
			Name: c.Name, Process: guest.Process{Command: c.Command, Env: env, Dir: c.Dir, User: c.User}, AfterCopy: c.AfterCopy,
			Port: c.Port, ReadyPath: c.Ready.Path, ReadyCommand: c.Ready.Command, ReadyTimeout: time.Duration(c.Ready.Timeout),
			MilliCPU: c.Limits.CPU.MilliValue(), Memory: c.Limits.Memory.Value(),
		})
	}
	return guest.Start{Container: all[0], Helpers: all[1:], Shared: t.Shared}
}
