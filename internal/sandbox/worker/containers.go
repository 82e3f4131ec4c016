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
	env := map[string]string{}
	if len(t.Egress) > 0 {
		proxy, direct := "http://"+net.JoinHostPort(machine.HostAddress, machine.ProxyPort), "localhost,127.0.0.1"
		env = map[string]string{"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": direct, "http_proxy": proxy, "https_proxy": proxy, "no_proxy": direct}
	}
	maps.Copy(env, t.Env)
	return guest.Start{Container: guest.Container{
		Process: guest.Process{Command: t.Command, Env: env, Dir: t.Dir, User: t.User},
		Port:    t.Port, ReadyPath: t.Ready.Path, ReadyCommand: t.Ready.Command, ReadyTimeout: time.Duration(t.Ready.Timeout),
		MilliCPU: t.Limits.CPU.MilliValue(), Memory: t.Limits.Memory.Value(),
	}}
}
