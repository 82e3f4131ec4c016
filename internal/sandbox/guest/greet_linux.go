package guest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// Together these are well within the minute for which the worker waits.
const (
	reseedTimeout    = 15 * time.Second
	afterCopyTimeout = 30 * time.Second
)

// greet parts a copy from its original. What fails in that is a loss, and does not keep the user out.
func (k *keeper) greet(w http.ResponseWriter, r *http.Request) error {
	var greeting Greeting
	if err := json.NewDecoder(r.Body).Decode(&greeting); err != nil {
		return err
	}
	if k.vm {
		if err := refreshKernel(greeting); err != nil {
			return err
		}
	}
	k.greeted.Store(true)
	if greeting.Own {
		return nil
	}
	k.reseedOpenSSL(r.Context(), w, greeting.Generators)
	// The name comes first, for a program that reads it when the generation changes.
	if err := cmp.Or(overwrite(NameFile, greeting.Name), newGeneration()); err != nil {
		k.losses.add(fmt.Sprint("it is a copy, and its programs could not be told so: ", err))
	}
	var commands sync.WaitGroup
	for _, c := range k.all() {
		if len(c.AfterCopy) > 0 {
			commands.Go(func() { k.afterCopy(r.Context(), c) })
		}
	}
	commands.Wait()
	return nil
}

// reseedOpenSSL searches for the generators unless they are known, and answers with them if it has found them all.
func (k *keeper) reseedOpenSSL(ctx context.Context, w http.ResponseWriter, known *Generators) {
	if known != nil {
		known.reseed()
		return
	}
	ctx, cancel := context.WithTimeout(ctx, reseedTimeout)
	defer cancel()
	found, err := findGenerators(ctx)
	found.reseed()
	if err != nil {
		k.losses.add(fmt.Sprintf("it is a copy, and its processes could not all be searched for OpenSSL in %v: they may repeat the original's random bytes", reseedTimeout))
		return
	}
	_ = json.NewEncoder(w).Encode(found) // fails only when the worker has gone
}

func (k *keeper) afterCopy(ctx context.Context, c *container) {
	ctx, cancel := context.WithTimeout(ctx, afterCopyTimeout)
	defer cancel()
	if e := k.runBeside(ctx, c, c.AfterCopy); !e.succeeded() {
		note := ""
		if ctx.Err() != nil {
			note = fmt.Sprint(", since it took more than ", afterCopyTimeout)
		}
		k.losses.add(e.describe(c.whose("afterCopy command"), note))
	}
}

func newGeneration() error { return overwrite(GenerationFile, rand.Text()) }

// overwrite never leaves a file empty, and needs no more room on a disk that is full.
func overwrite(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	n, err := file.WriteString(line + "\n")
	return cmp.Or(err, file.Truncate(int64(n)), file.Close())
}
