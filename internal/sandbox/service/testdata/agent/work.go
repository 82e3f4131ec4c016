package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	if os.Args[1] == "hold" { // so many MiB
		size, _ := strconv.Atoi(os.Args[2])
		for range size {
			held = append(held, make([]byte, 1<<20))
			rand.Read(held[len(held)-1])
		}
		time.Sleep(time.Hour)
	}
	http.HandleFunc("/exit", func(http.ResponseWriter, *http.Request) { os.Exit(5) })
	http.HandleFunc("/df", func(w http.ResponseWriter, r *http.Request) {
		var disk syscall.Statfs_t
		syscall.Statfs(r.URL.RawQuery, &disk)
		fmt.Fprint(w, disk.Blocks*uint64(disk.Bsize)>>20)
	})
	http.HandleFunc("/remove", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, os.RemoveAll(r.URL.RawQuery)) })
	http.HandleFunc("/mode", func(w http.ResponseWriter, r *http.Request) {
		if info, err := os.Stat(r.URL.RawQuery); err == nil {
			fmt.Fprint(w, info.Mode())
		}
	})
	// System V's shared memory outlives every process.
	http.HandleFunc("/strand", func(http.ResponseWriter, *http.Request) {
		for {
			id, _ := unix.SysvShmGet(unix.IPC_PRIVATE, 64<<20, unix.IPC_CREAT|0o600)
			memory, _ := unix.SysvShmAttach(id, 0, 0)
			rand.Read(memory)
			unix.SysvShmDetach(memory)
		}
	})
}
