// Agent is what the tests run in sandboxes.
package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"golang.org/x/net/websocket"
)

var (
	count atomic.Int64
	held  [][]byte
)

func main() {
	switch os.Args[1] {
	case "serve":
		fmt.Println("serving")
		serve(":" + os.Args[2])
	case "serve-at":
		serve(os.Args[2])
	case "cat":
		io.Copy(os.Stdout, os.Stdin)
		fmt.Fprint(os.Stderr, os.Getuid(), os.Getenv("GREETING"))
		os.Exit(7)
	case "spawn":
		child := exec.Command("/agent", "serve", "9090")
		child.Stdout = os.Stdout
		child.Start()
	default:
		fmt.Println("no such mode")
		os.Exit(3)
	}
}

func serve(address string) {
	answer := func(path string, do func(query string) any) {
		http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, do(r.URL.RawQuery)) })
	}
	// The number is in memory and, as its length, in a file.
	answer("/count", func(string) any {
		file, _ := os.OpenFile("/count", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
		defer file.Close()
		file.WriteString(".")
		info, _ := file.Stat()
		return fmt.Sprint(count.Add(1), info.Size())
	})
	answer("/random", func(string) any { return rand.Text() })
	answer("/year", func(string) any { return time.Now().Year() })
	answer("/dial", func(to string) any {
		_, err := net.DialTimeout("tcp", to, 5*time.Second)
		return err == nil
	})
	answer("/get", func(target string) any {
		var proxy *url.URL
		if text := os.Getenv("HTTP_PROXY"); text != "" {
			proxy, _ = url.Parse(text)
		}
		response, err := (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}).Get(target)
		if err != nil {
			return "no way"
		}
		defer response.Body.Close()
		return response.StatusCode
	})
	answer("/hog", func(string) any {
		for {
			held = append(held, make([]byte, 1<<20))
			rand.Read(held[len(held)-1])
		}
	})
	answer("/spin", func(string) any {
		go func() {
			for {
			}
		}()
		return "spinning"
	})
	http.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "first")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	http.Handle("/socket", websocket.Handler(func(conn *websocket.Conn) { io.Copy(conn, conn) }))
	panic(http.ListenAndServe(address, nil))
}
