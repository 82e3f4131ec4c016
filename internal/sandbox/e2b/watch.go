package e2b

import (
	"context"
	"strings"
	"time"

	"allot.sh/allot/internal/sandbox/e2b/envdpb"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

const (
	// withEntries ends the id of a watcher whose changes have entries, since the gateway remembers nothing.
	withEntries    = ".entries"
	unwatchTimeout = 10 * time.Second
)

var eventTypes = map[string]envdpb.EventType{
	guest.Created: envdpb.EventType_EVENT_TYPE_CREATE,
	guest.Written: envdpb.EventType_EVENT_TYPE_WRITE,
	guest.Removed: envdpb.EventType_EVENT_TYPE_REMOVE,
	guest.Renamed: envdpb.EventType_EVENT_TYPE_RENAME,
	guest.Chmoded: envdpb.EventType_EVENT_TYPE_CHMOD,
}

// showChange fails where changes are missing, for which E2B has no event.
func showChange(change guest.Change, withEntry bool) (*envdpb.Change, error) {
	if change.Type == guest.Dropped {
		return nil, fault.Lost.Errorf("some changes came too fast, or were read too late: list the folder again")
	}
	shown := &envdpb.Change{Name: change.Name, Type: eventTypes[change.Type]}
	if withEntry && change.Entry != nil {
		shown.Entry = showEntry(*change.Entry)
	}
	return shown, nil
}

func (c *call) watch(ctx context.Context, in *envdpb.WatchRequest, out *stream[envdpb.WatchResponse]) error {
	w, err := c.guest.Watch(ctx, c.locate(in.GetPath()), in.GetRecursive())
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unwatchTimeout)
		defer cancel()
		_ = c.guest.Unwatch(ctx, w.ID) // the guest drops a watch that nobody reads when it needs the room
	}()
	if err := out.open(&envdpb.WatchResponse{Start: nothing}, &envdpb.WatchResponse{Keepalive: nothing}); err != nil {
		return err
	}
	return c.guest.Follow(ctx, w.ID, 0, func(change guest.Change) error {
		shown, err := showChange(change, in.GetIncludeEntry())
		if err != nil {
			return err
		}
		return out.send(&envdpb.WatchResponse{Filesystem: shown})
	})
}

func (c *call) createWatcher(ctx context.Context, in *envdpb.WatchRequest) (*envdpb.Watcher, error) {
	w, err := c.guest.Watch(ctx, c.locate(in.GetPath()), in.GetRecursive())
	if in.GetIncludeEntry() {
		w.ID += withEntries
	}
	return &envdpb.Watcher{WatcherId: w.ID}, err
}

func (c *call) pollWatcher(ctx context.Context, in *envdpb.Watcher) (*envdpb.Changes, error) {
	id, withEntry := strings.CutSuffix(in.GetWatcherId(), withEntries)
	changes, err := c.guest.Changes(ctx, id)
	list := &envdpb.Changes{}
	for _, change := range changes {
		shown, err := showChange(change, withEntry)
		if err != nil {
			return nil, err
		}
		list.Events = append(list.Events, shown)
	}
	return list, err
}

func (c *call) removeWatcher(ctx context.Context, in *envdpb.Watcher) (*envdpb.Empty, error) {
	return nothing, c.guest.Unwatch(ctx, strings.TrimSuffix(in.GetWatcherId(), withEntries))
}
