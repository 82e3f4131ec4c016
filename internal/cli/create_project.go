package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/api"
	allot "allot.sh/allot/api/allot/v1alpha1"
	resources "allot.sh/allot/api/resources/v1alpha1"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/scheduler/chart"
)

const (
	membersBinding = "allot-members"
	membersRole    = "edit"
	maxQuotaGPUs   = 1_000_000
)

// projectRequest is what the flags of `allot create project` say.
type projectRequest struct {
	name, department string
	gpus, limit      string
	budget           string
	pools            []string // each POOL or POOL=GPUS
	users, groups    []string
	enforce          bool
}

// projectObjects are what a project is made of. The budget and the binding may be nil.
type projectObjects struct {
	project   *resources.Project
	budget    *allot.Budget
	namespace *corev1.Namespace
	binding   *rbacv1.RoleBinding
}

func typeOf(version schema.GroupVersion, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: version.String(), Kind: kind}
}

func (r *projectRequest) build() (o projectObjects, err error) {
	namespace := chart.UsualNamespace(r.name)
	if len(validation.IsDNS1123Label(r.name))+len(validation.IsDNS1123Label(namespace)) > 0 {
		return o, fmt.Errorf("%.80q cannot name a project: use up to %d lower-case letters, digits and hyphens",
			r.name, validation.DNS1123LabelMaxLength-len(chart.UsualNamespace("")))
	}
	named := metav1.ObjectMeta{Name: r.name}
	o.project = &resources.Project{
		TypeMeta: typeOf(resources.GroupVersion, chart.Project), ObjectMeta: named,
		Spec: resources.ProjectSpec{Parent: r.department, EnforceKaiScheduler: r.enforce},
	}
	if o.project.Spec.Queues, err = r.queues(); err != nil {
		return o, err
	}
	for _, entry := range o.project.Spec.Queues {
		o.project.Spec.DefaultNodePools = append(o.project.Spec.DefaultNodePools, entry.NodePool)
	}
	if r.budget != "" {
		percent, err := figure("--budget", strings.TrimSuffix(r.budget, "%"), 100)
		if err != nil {
			return o, err
		}
		o.budget = &allot.Budget{
			TypeMeta: typeOf(allot.GroupVersion, "Budget"), ObjectMeta: named,
			Spec: allot.BudgetSpec{Scope: allot.Scope{Project: r.name}, Percent: percent},
		}
	}
	o.namespace = &corev1.Namespace{TypeMeta: typeOf(corev1.SchemeGroupVersion, "Namespace"), ObjectMeta: metav1.ObjectMeta{Name: namespace}}
	o.binding, err = r.binding(namespace)
	return o, err
}

// queues returns entries that guarantee the GPUs, may borrow more, and bound nothing else.
func (r *projectRequest) queues() (entries []resources.QueueEntry, err error) {
	limit := float64(v2.Unlimited)
	if r.limit != "" {
		if limit, err = figure("--limit", r.limit, maxQuotaGPUs); err != nil {
			return nil, err
		}
	}
	pools := r.pools
	if len(pools) == 0 {
		pools = []string{api.DefaultNodePool}
	}
	unbounded := resources.Terms{Deserved: v2.Unlimited, Limit: v2.Unlimited, OverQuotaWeight: 1}
	for _, text := range pools {
		pool, own, hasOwn := strings.Cut(strings.TrimSpace(text), "=")
		flag, gpus := "--gpus", r.gpus
		if hasOwn {
			flag, gpus = "--pool "+pool, own
		}
		quota, err := figure(flag, gpus, maxQuotaGPUs)
		switch {
		case len(validation.IsDNS1123Subdomain(pool))+len(validation.IsValidLabelValue(pool)) > 0:
			return nil, fmt.Errorf("--pool has %.80q, which cannot name a node pool", pool)
		case slices.ContainsFunc(entries, func(e resources.QueueEntry) bool { return e.NodePool == pool }):
			return nil, fmt.Errorf("--pool has %q twice", pool)
		case gpus == "" && !hasOwn:
			return nil, errors.New("--gpus must say how many GPUs the project is guaranteed; with 0 it only borrows")
		case err != nil:
			return nil, err
		case limit != v2.Unlimited && limit < quota:
			return nil, fmt.Errorf("--limit is %g, which is less than the %g GPUs guaranteed in node pool %q", limit, quota, pool)
		}
		entries = append(entries, resources.QueueEntry{NodePool: pool, Resources: resources.Resources{
			GPU: resources.Terms{Deserved: quota, Limit: limit, OverQuotaWeight: 1}, CPU: unbounded, Memory: unbounded,
		}})
	}
	return entries, nil
}

func figure(flag, text string, most float64) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(n >= 0 && n <= most) {
		return 0, fmt.Errorf("%s is %.40q, not a number from 0 to %.0f", flag, text, most)
	}
	return n, nil
}

func (r *projectRequest) binding(namespace string) (*rbacv1.RoleBinding, error) {
	var subjects []rbacv1.Subject
	for kind, names := range map[string][]string{rbacv1.UserKind: r.users, rbacv1.GroupKind: r.groups} {
		for _, name := range names {
			if name = strings.TrimSpace(name); name == "" {
				return nil, errors.New("--member and --group cannot have an empty name")
			}
			subjects = append(subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: kind, Name: name})
		}
	}
	if len(subjects) == 0 {
		return nil, nil
	}
	slices.SortFunc(subjects, func(a, b rbacv1.Subject) int { return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Name, b.Name)) })
	return &rbacv1.RoleBinding{
		TypeMeta: typeOf(rbacv1.SchemeGroupVersion, "RoleBinding"), ObjectMeta: metav1.ObjectMeta{Name: membersBinding, Namespace: namespace},
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: membersRole}, Subjects: slices.Compact(subjects),
	}, nil
}
