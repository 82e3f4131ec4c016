// Package bench holds the end-to-end benchmarks. Each runs Allot as a process against a real API
// server and, where it can do the same work, kube-scheduler beside it. See docs/performance.md.
package bench
