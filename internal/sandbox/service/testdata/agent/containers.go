package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// These serve the tests of containers.
func init() {
	// /via/PORT/PATH asks a neighbour.
	http.HandleFunc("/via/{port}/{path}", func(w http.ResponseWriter, r *http.Request) {
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		response, err := client.Get("http://127.0.0.1:" + r.PathValue("port") + "/" + r.PathValue("path"))
		if err != nil {
			fmt.Fprint(w, "no answer")
			return
		}
		defer response.Body.Close()
		io.Copy(w, response.Body)
	})
	http.HandleFunc("/quit", func(_ http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.RawQuery)
		fmt.Println("last words")
		os.Exit(status)
	})
	// /used gives the processor time, and the time that has passed, since /mark.
	var marked time.Time
	var before time.Duration
	http.HandleFunc("/mark", func(http.ResponseWriter, *http.Request) { marked, before = time.Now(), cpuTime() })
	http.HandleFunc("/used", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, (cpuTime() - before).Seconds(), time.Since(marked).Seconds())
	})
	http.HandleFunc("/status", func(w http.ResponseWriter, _ *http.Request) {
		status, _ := os.ReadFile("/proc/self/status")
		w.Write(status)
	})
}
