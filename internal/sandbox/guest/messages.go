// Package guest is the first process of every sandbox. It starts the template's
// command, and runs commands and copies files for the worker, over HTTP.
package guest

import (
	"sync"
	"time"
)

// Arguments that have allot-shim call Run.
const (
	Command   = "guest"
	VMCommand = "vm-guest" // first makes a system of a bare kernel
)

// Version grows whenever the guest learns a call. A snapshot keeps the guest that it was booted with.
const Version = 2

// Relaying is the whole of the answer to POST /loopback. What follows on the connection is the server's.
const Relaying = "HTTP/1.1 101 Switching Protocols\r\n\r\n"

// NameFile holds a sandbox's name. Variables cannot: they are frozen into the template's snapshot.
const NameFile = "/run/allot/name"

// Process is a program to start. For an Exec, what is empty is the template's.
type Process struct {
	Command []string          `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
	Dir     string            `json:"dir,omitempty"`
	User    string            `json:"user,omitempty"`
}

// Greeting tells a restored guest what its snapshot cannot know.
type Greeting struct {
	Name    string    `json:"name"`
	Time    time.Time `json:"time"`
	Entropy []byte    `json:"entropy"`
	// Own says that the snapshot is the sandbox's own, so that it is no copy.
	Own bool `json:"own,omitempty"`
	// Generators is what an earlier copy of the same snapshot answered, which spares this one the search.
	Generators *Generators `json:"generators,omitempty"`
}

// Generators has the addresses of OpenSSL's random generators in each process. A copy that has searched for them all answers its Greeting so.
type Generators struct {
	ByProcess map[int][]int64 `json:"byProcess"`
}

// Tail keeps the end of what is written to it.
type Tail struct {
	mu   sync.Mutex
	size int
	text []byte
}

// NewTail returns a Tail of so many bytes.
func NewTail(size int) *Tail { return &Tail{size: size} }

func (t *Tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	t.text = t.text[max(0, len(t.text)-t.size):]
	return len(b), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
