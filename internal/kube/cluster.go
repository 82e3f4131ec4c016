// Package kube is how Allot reaches an API server.
//
// A process has one set of [Watches], with one watch for each kind. Whatever reacts to changes
// does so as a [Follower] of that set, for as long as it likes. What also writes has a [Cluster]:
// a Follower with [Clients]. Package write has the ways to patch and to pace writes.
package kube

// Cluster is what a controller works with. Controllers that start and stop together share one.
type Cluster struct {
	*Clients
	*Follower
}

// NewCluster returns a Cluster that has no handlers yet.
func NewCluster(clients *Clients, watches *Watches) *Cluster {
	return &Cluster{clients, NewFollower(watches)}
}
