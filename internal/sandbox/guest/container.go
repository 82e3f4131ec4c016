package guest

import "time"

// GenerationFile holds a random word that changes whenever a sandbox starts as a copy. It is rewritten in place, so it can be watched.
const GenerationFile = "/run/allot/generation"

// HelperRoots is the folder, among a template's files, that has each helper container's files under its name.
const HelperRoots = "/.allot/containers"

// ContainerParameter, in a call's query, names the helper container that the call is about.
const ContainerParameter = "container"

// Start is what POST /start takes: the main container, and its helpers.
type Start struct {
	Container
	// Helpers are started in order, each once the one before is ready, and all before the main container.
	Helpers []Container `json:"helpers,omitempty"`
	// Shared is the folder of the main container that the helpers see too, under the same path.
	Shared string `json:"shared,omitempty"`
}

// Container is a command that the guest keeps running, and the limits on all the processes beside it.
type Container struct {
	Name string `json:"name,omitempty"` // empty for the main one
	Process
	// Port is where the command listens. One that has a port is started again even if it exits with 0.
	Port int `json:"port,omitempty"`
	// ReadyPath, ReadyCommand and ReadyTimeout are those of the template. The worker probes the main container itself.
	ReadyPath    string        `json:"readyPath,omitempty"`
	ReadyCommand []string      `json:"readyCommand,omitempty"`
	ReadyTimeout time.Duration `json:"readyTimeout,omitempty"`
	AfterCopy    []string      `json:"afterCopy,omitempty"`
	// The guest enforces these only where there are helpers. Otherwise they are the machine's, which the worker enforces.
	MilliCPU int64 `json:"milliCPU,omitempty"`
	Memory   int64 `json:"memory,omitempty"`
}

// Loss answers POST /loss and POST /relieve. Its cause is empty if there was none.
type Loss struct {
	Cause string `json:"cause"`
}
