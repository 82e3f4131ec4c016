package grouper

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// family is the pods whose chains of owners have the same root.
type family struct {
	// These are guarded by the lock of the families.
	pods     map[types.UID]cache.ObjectName
	reads    []types.UID // the owners and sources that its groups were made from
	switches map[string]Switch

	// These belong to the one worker that is regrouping it.
	groupings map[groupingKey]grouping
	warned    map[types.UID]string // the latest warning on each pod
}

// families says which family each pod is in, and which depends on each object.
type families struct {
	mu      sync.Mutex
	byRoot  map[types.UID]*family
	members map[types.UID]types.UID // pod to root
	readers map[types.UID]types.UID // owner or source to root
}

func (fs *families) add(root types.UID, pod *corev1.Pod) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.byRoot == nil {
		fs.byRoot, fs.members, fs.readers = map[types.UID]*family{}, map[types.UID]types.UID{}, map[types.UID]types.UID{}
	}
	if fs.byRoot[root] == nil {
		fs.byRoot[root], fs.readers[root] = &family{pods: map[types.UID]cache.ObjectName{}, reads: []types.UID{root}}, root
	}
	fs.byRoot[root].pods[pod.UID], fs.members[pod.UID] = cache.MetaObjectToName(pod), root
}

// remove takes a pod out of a family, and forgets the family with its last pod.
func (fs *families) remove(root, pod types.UID) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.byRoot[root]
	delete(fs.members, pod)
	if delete(f.pods, pod); len(f.pods) == 0 {
		fs.setReads(root, f, nil)
		delete(fs.byRoot, root)
	}
}

// get returns a family, or nil, and a copy of its list of pods.
func (fs *families) get(root types.UID) (*family, map[types.UID]cache.ObjectName) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.byRoot[root]; f != nil {
		return f, maps.Clone(f.pods)
	}
	return nil, nil
}

// record notes what a family's plan was made from. It reports whether any of
// that is new, in which case a change to it may just have been missed.
func (fs *families) record(root types.UID, p *plan) (anyNew bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.byRoot[root]
	if f == nil {
		return false
	}
	anyNew = slices.ContainsFunc(p.reads, func(uid types.UID) bool { return fs.readers[uid] == "" })
	f.switches = p.switches
	fs.setReads(root, f, p.reads)
	return anyNew
}

func (fs *families) setReads(root types.UID, f *family, reads []types.UID) {
	for _, uid := range f.reads {
		if fs.readers[uid] == root {
			delete(fs.readers, uid)
		}
	}
	f.reads = reads
	for _, uid := range reads {
		fs.readers[uid] = root
	}
}

func (fs *families) has(pod types.UID) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.members[pod] != ""
}

func (fs *families) rootOf(object types.UID) (root types.UID, ok bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if root, ok = fs.members[object]; !ok {
		root, ok = fs.readers[object]
	}
	return root, ok
}

func (fs *families) roots() []types.UID {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return slices.Collect(maps.Keys(fs.byRoot))
}

func (fs *families) switchOf(pod types.UID, group string) (s Switch, ok bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.byRoot[fs.members[pod]]; f != nil {
		s, ok = f.switches[group]
	}
	return s, ok
}
