package chart

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/api"
	resources "allot.sh/allot/api/resources/v1alpha1"
	v2 "allot.sh/allot/api/scheduling/v2"
)

// The kinds of Owner.
const (
	Project    = "Project"
	Department = "Department"
)

const (
	maxDepartmentDepth = 7
	namespacePrefix    = "kai-"
)

// OwnerID identifies an Owner.
type OwnerID struct{ Kind, Name string }

// Owner is a project or a department: something that has queues.
type Owner struct {
	OwnerID
	metav1.Object
	// Project is the object again, or nil for a department.
	Project *resources.Project
	// Children name this department as their parent. The oldest is first.
	Children []OwnerID

	// Queues has one element for each pool in the spec.
	Queues []Queue
	// Surplus are the Queues that it owns and should not have.
	Surplus []*v2.Queue
	// Faults say why some of its queues cannot be made as written.
	Faults []string

	// Namespace is a project's, which may not exist yet. If it can have none, NamespaceFault says why.
	Namespace, NamespaceFault string

	parent  string
	entries []resources.QueueEntry // one for each of Queues
}

// OwnerOf returns the project or department that a queue was made for. It may have gone.
func OwnerOf(queue *v2.Queue) (id OwnerID, owned bool) {
	for _, ref := range queue.OwnerReferences {
		if IsOwner(ref) {
			return OwnerID{ref.Kind, ref.Name}, true
		}
	}
	return OwnerID{}, false
}

// IsOwner reports whether a reference is to a project or department.
func IsOwner(ref metav1.OwnerReference) bool {
	return ref.APIVersion == resources.GroupVersion.String() && (ref.Kind == Project || ref.Kind == Department)
}

// addOwners returns the owners, oldest first.
func (c *Chart) addOwners(o Objects) []*Owner {
	var owners []*Owner
	add := func(owner *Owner, entries []resources.QueueEntry) {
		for _, entry := range entries {
			if owner.queueIn(entry.NodePool) != nil {
				owner.Faults = append(owner.Faults, fmt.Sprintf("spec.queues names node pool %q twice, and the first entry counts", entry.NodePool))
				continue
			}
			owner.entries, owner.Queues = append(owner.entries, entry), append(owner.Queues, Queue{Pool: entry.NodePool})
		}
		c.Owners[owner.OwnerID], owners = owner, append(owners, owner)
	}
	for _, d := range o.Departments {
		add(&Owner{OwnerID: OwnerID{Department, d.Name}, Object: d, parent: d.Spec.Parent}, d.Spec.Queues)
	}
	for _, p := range o.Projects {
		add(&Owner{OwnerID: OwnerID{Project, p.Name}, Object: p, Project: p, parent: p.Spec.Parent}, p.Spec.Queues)
	}
	slices.SortFunc(owners, func(a, b *Owner) int { return cmp.Or(olderFirst(a, b), cmp.Compare(a.Kind, b.Kind)) })
	for _, owner := range owners {
		if parent := c.parentOf(owner); parent != nil {
			parent.Children = append(parent.Children, owner.OwnerID)
		}
	}
	return owners
}

func (c *Chart) parentOf(owner *Owner) *Owner { return c.Owners[OwnerID{Department, owner.parent}] }

func (o *Owner) queueIn(pool string) *Queue {
	if i := slices.IndexFunc(o.Queues, func(q Queue) bool { return q.Pool == pool }); i >= 0 {
		return &o.Queues[i]
	}
	return nil
}

// treeFault says why an owner has no place in the tree, if it has none.
func (c *Chart) treeFault(owner *Owner) string {
	var departments []*Owner
	for at := owner; ; at = c.parentOf(at) {
		if slices.Contains(departments, at) {
			return fmt.Sprintf("spec.parent leads round in a loop through department %q", at.Name)
		}
		if at.Kind == Department {
			departments = append(departments, at)
		}
		switch {
		case at.parent != "" && c.parentOf(at) == nil:
			return fmt.Sprintf("spec.parent leads to department %q, which does not exist", at.parent)
		case len(departments) > maxDepartmentDepth:
			return fmt.Sprintf("spec.parent nests departments more than %d deep", maxDepartmentDepth)
		case at.parent == "":
			return ""
		}
	}
}

// UsualNamespace returns the namespace of a project that names none.
func UsualNamespace(project string) string { return namespacePrefix + project }

// assignNamespaces gives each namespace to one project: the one that it is
// labelled with already, or else the oldest that wants it.
func assignNamespaces(owners []*Owner, namespaces map[string]*corev1.Namespace) {
	holds := func(owner *Owner, name string) bool {
		return namespaces[name] != nil && namespaces[name].Labels[api.NamespaceProjectLabel] == owner.Name
	}
	projects := slices.DeleteFunc(slices.Clone(owners), func(owner *Owner) bool { return owner.Project == nil })
	holders := map[string]*Owner{}
	for _, owner := range projects {
		usual := UsualNamespace(owner.Name)
		if had := owner.Project.Status.Namespace; holds(owner, had) {
			usual = had // it may have been made with another prefix
		}
		owner.Namespace = cmp.Or(owner.Project.Spec.Namespace, usual)
		if holders[owner.Namespace] == nil || holds(owner, owner.Namespace) {
			holders[owner.Namespace] = owner
		}
	}
	for _, owner := range projects {
		switch name := owner.Namespace; {
		case len(validation.IsDNS1123Label(name)) > 0:
			owner.Namespace, owner.NamespaceFault = "", fmt.Sprintf("%q cannot be the name of a namespace; choose another in spec.namespace", name)
		case holders[name] != owner:
			owner.Namespace, owner.NamespaceFault = "", fmt.Sprintf("namespace %q belongs to project %q", name, holders[name].Name)
		}
	}
}
