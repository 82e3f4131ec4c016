package org

import (
	"context"
	"sync"
	"time"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/chart"
)

// homeDelay lets a new group be placed before its home is written.
const homeDelay = 100 * time.Millisecond

// homes holds the groups that do not yet show where they are charged, by "namespace/name".
type homes struct {
	mu      sync.Mutex
	unshown map[string]unshownHome
}

type unshownHome struct {
	group *v2alpha2.PodGroup // the version that the home was decided for
	home  model.Home
}

// RecordHome notes where a stored group is charged now, to be shown on it later.
// The caller must call it again for each new version of the group.
func (o *Org) RecordHome(group *v2alpha2.PodGroup, home model.Home) {
	key := group.Namespace + "/" + group.Name
	o.homes.mu.Lock()
	defer o.homes.mu.Unlock()
	if home.Queue == "" || o.readOnly || chart.ShowsHome(group, home) {
		delete(o.homes.unshown, key)
		return
	}
	o.homes.unshown[key] = unshownHome{group, home}
	o.homeLane.MarkAfter(key, homeDelay)
}

func (o *Org) syncHome(ctx context.Context, w writer, key string) error {
	o.homes.mu.Lock()
	u, pending := o.homes.unshown[key]
	o.homes.mu.Unlock()
	// If there is a newer version, its home is about to be recorded.
	if latest := o.Cluster.Groups.ByKey(key); pending && latest != nil && latest.ResourceVersion == u.group.ResourceVersion {
		if err := w.patch(ctx, v2alpha2.Resource, u.group, chart.WithHome(u.group, u.home)); err != nil && !write.Behind(err) {
			return err
		}
	}
	o.homes.mu.Lock()
	defer o.homes.mu.Unlock()
	if o.homes.unshown[key] == u {
		delete(o.homes.unshown, key)
	}
	return nil
}
