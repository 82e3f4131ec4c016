// Release is built inside the source of a release, and serves sandboxes from a folder as that release did.
package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"allot.sh/allot/internal/sandbox/service"
)

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	gateway := service.Gateway{Dir: os.Args[1], Listen: os.Args[2], ListenWorkers: "127.0.0.1:0", Lease: time.Minute, ParkTimeout: time.Minute, MaxParked: 10}
	if err := service.Serve(ctx, gateway, &service.Worker{Listen: "127.0.0.1:0", Pool: "default"}, slog.Default()); err != nil {
		log.Fatal(err)
	}
}
