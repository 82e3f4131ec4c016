package engine_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "replace the output in testdata with what the engine does now")

// TestScenarios plays the scripts in testdata, whose language README.md there describes.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) { playFile(t, file) })
	}
}

func playFile(t *testing.T, file string) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	scenarios := strings.Split(string(text), "\n== ")
	for i := 1; i < len(scenarios); i++ {
		title, script, _ := strings.Cut(scenarios[i], "\n")
		t.Run(title, func(t *testing.T) {
			got, err := newWorld().play(script)
			switch {
			case err != nil:
				t.Errorf("%v, after:\n%s", err, got)
			case *rewrite:
				scenarios[i] = title + "\n" + got
			case got != script:
				t.Errorf("got:\n%s\nwant:\n%s", got, script)
			}
		})
	}
	if *rewrite {
		if err := os.WriteFile(file, []byte(strings.Join(scenarios, "\n== ")), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// play runs a script, and returns it with each command's output indented below it.
func (w *world) play(script string) (transcript string, err error) {
	var out strings.Builder
	flush := func() {
		for _, e := range w.log {
			out.WriteString("  " + strings.ReplaceAll(e.String(), "\n", "\n  ") + "\n")
		}
		w.log = nil
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case fault:
			err = fmt.Errorf("%s", r)
		default:
			err = fmt.Errorf("%v\n%s", r, debug.Stack())
		}
		flush()
		transcript = out.String()
	}()
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			w.do(words[0], words[1:])
			flush()
		}
	}
	return "", nil
}
