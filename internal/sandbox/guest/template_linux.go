package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
)

func (g *guest) start(_ http.ResponseWriter, r *http.Request) error {
	var p Process
	if err := json.NewDecoder(r.Body).Decode(&p); err != nil {
		return err
	}
	g.template.Store(&p)
	if p.Dir != "" {
		_ = os.MkdirAll(p.Dir, 0o755) // starting the command reports a failure better
	}
	if len(p.Command) == 0 {
		return nil
	}
	child, err := g.children.start(launch{Process: p})
	if err != nil {
		return err
	}
	child.stdin.Close()
	go func() {
		code := child.wait(func(e Event) { _, _ = g.log.Write(append(e.Stdout, e.Stderr...)) })
		log := g.log.String()
		g.ended <- fmt.Errorf("its command exited with status %d\n%s", code, log[max(0, len(log)-1024):])
	}()
	return nil
}

func (g *guest) greet(_ http.ResponseWriter, r *http.Request) error {
	var greeting Greeting
	if err := json.NewDecoder(r.Body).Decode(&greeting); err != nil {
		return err
	}
	if g.vm {
		if err := refreshKernel(greeting); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(filepath.Dir(NameFile), 0o755), os.WriteFile(NameFile, []byte(greeting.Name+"\n"), 0o644))
}

func (g *guest) logs(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, g.log) }
