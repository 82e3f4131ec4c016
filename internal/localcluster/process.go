package localcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

var errPortTaken = errors.New("address already in use")

// launch runs a program for the life of the cluster, and ends the cluster if
// the program ends first. It returns the way to kill the program alone.
func (c *Cluster) launch(path string, flags []string) (kill func()) {
	life, end := context.WithCancel(c.life)
	ended := make(chan struct{})
	c.running.Go(func() {
		defer close(ended)
		err := runProgram(life, c.logFile(filepath.Base(path)), path, flags...)
		if life.Err() == nil {
			c.end(cmp.Or(err, fmt.Errorf("%s ended", path)))
		}
	})
	return func() { end(); <-ended }
}

func (c *Cluster) logFile(name string) string {
	return c.dir.file(name + ".log")
}

// runProgram runs a program in its log file's folder until it or the context
// ends. The program is killed outright, since none has state worth saving.
func runProgram(ctx context.Context, logFile, path string, args ...string) error {
	log, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = filepath.Dir(logFile)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = programEnvironment()

	if err = runAsDependent(cmd); err == nil {
		return nil
	}
	if output, _ := os.ReadFile(logFile); strings.Contains(string(output), errPortTaken.Error()) {
		return fmt.Errorf("%s: %w", path, errPortTaken)
	}
	return fmt.Errorf("%s: %w: %s", path, err, lastLine(logFile))
}

// programEnvironment allows for etcd, which takes settings from the environment
// too, and before 3.5 must be told that anything but amd64 is intended.
func programEnvironment() []string {
	variables := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ETCD_") })
	return append(variables, "ETCD_UNSUPPORTED_ARCH="+runtime.GOARCH)
}

// lastLine is where a program that fails most often says why.
func lastLine(logFile string) string {
	content, _ := os.ReadFile(logFile)
	text := strings.TrimSpace(string(content))
	if text == "" {
		return "no output"
	}
	return text[strings.LastIndexByte(text, '\n')+1:]
}
