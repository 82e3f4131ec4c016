package sim

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/manifest"
	"allot.sh/allot/internal/sim/trace"
)

const stdinPath = "-"

// Sources names the files that a scenario is read from. One may be "-", for stdin.
type Sources struct {
	// Trace, in the given Format, holds the jobs. If it is empty, all that the
	// other sources leave out comes from a generated example.
	Trace, Format string
	Nodes         string // a file, or COUNTxGPUS
	// Manifests hold the queues. Without any, the trace's queues get equal quotas.
	Manifests []string
}

// Load reads the nodes, jobs and queues, and gives the engine its default settings.
func (s Sources) Load(stdin io.Reader, warn trace.Warn) (scenario Scenario, err error) {
	paths := s.paths()
	if first := slices.Index(paths, stdinPath); first >= 0 && slices.Contains(paths[first+1:], stdinPath) {
		return Scenario{}, errors.New("only one input can be -, standard input")
	}
	if s.Trace == "" {
		scenario = example()
	} else if scenario.Jobs, err = s.jobs(stdin, warn); err != nil {
		return Scenario{}, err
	}
	if s.Nodes != "" {
		if scenario.Nodes, err = s.nodes(stdin, warn); err != nil {
			return Scenario{}, err
		}
	}
	if len(s.Manifests) > 0 {
		if scenario.Queues, scenario.Budgets, err = s.policy(stdin, warn); err != nil {
			return Scenario{}, err
		}
	} else if s.Trace != "" {
		scenario.Queues = equalQueues(scenario.Jobs, scenario.Nodes)
	}
	scenario.Settings = engine.DefaultSettings()
	return scenario, nil
}

// Include reports whether a path leads to one of the files.
func (s Sources) Include(path string) bool {
	target, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(s.paths(), func(source string) bool {
		file, err := os.Stat(source)
		return err == nil && os.SameFile(file, target)
	})
}

func (s Sources) paths() []string { return append([]string{s.Trace, s.Nodes}, s.Manifests...) }

func (s Sources) jobs(stdin io.Reader, warn trace.Warn) ([]trace.Job, error) {
	reader, err := trace.ReaderFor(s.Format)
	if err != nil {
		return nil, err
	}
	return readFile(s.Trace, stdin, warn, reader)
}

func (s Sources) nodes(stdin io.Reader, warn trace.Warn) ([]trace.Node, error) {
	if trace.IsShape(s.Nodes) {
		return trace.ParseShape(s.Nodes)
	}
	nodes, err := readFile(s.Nodes, stdin, warn, trace.ReadNodes)
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("nodes: %q is neither a file nor COUNTxGPUS, such as 22x8", s.Nodes)
	}
	return nodes, err
}

func (s Sources) policy(stdin io.Reader, warn trace.Warn) ([]engine.Queue, []engine.Budget, error) {
	objects, err := manifest.Load(s.Manifests, stdin)
	if err != nil {
		return nil, nil, err
	}
	queues, budgets, err := policyIn(objects, warn)
	if err == nil && len(queues) == 0 {
		err = fmt.Errorf("%s: found no Queue of %s", strings.Join(s.Manifests, ", "), v2.GroupVersion)
	}
	return queues, budgets, err
}

func readFile[T any](path string, stdin io.Reader, warn trace.Warn, read func(string, io.Reader, trace.Warn) ([]T, error)) ([]T, error) {
	if path == stdinPath {
		return read("standard input", stdin, warn)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return read(path, file, warn)
}
