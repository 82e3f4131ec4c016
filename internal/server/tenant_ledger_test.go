package server_test

import (
	"context"
	"math"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/scheduler/translate"
	"allot.sh/allot/internal/scheduler/usage"
)

// witness keeps its own account of the time for which pods have held GPUs, from a watch.
type witness struct {
	mu    sync.Mutex
	stays map[types.UID]*stay
	// stall is the longest that this process, which also runs Allot, has stood still.
	stall time.Duration
}

type stay struct {
	user     string
	gpus     float64
	from, to time.Time
}

func (r *rig) witness() *witness {
	w := &witness{stays: map[types.UID]*stay{}}
	pods := coreinformers.NewPodInformer(r.Client, metav1.NamespaceAll, 0, nil)
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { w.see(pod.(*corev1.Pod), false) },
		UpdateFunc: func(_, pod any) { w.see(pod.(*corev1.Pod), false) },
		DeleteFunc: func(pod any) {
			if missed, ok := pod.(cache.DeletedFinalStateUnknown); ok {
				pod = missed.Obj
			}
			w.see(pod.(*corev1.Pod), true)
		},
	})
	r.Must(err)
	r.Go(func(ctx context.Context) error { pods.RunWithContext(ctx); return nil })
	r.Go(func(ctx context.Context) error {
		for ctx.Err() == nil {
			before := time.Now()
			time.Sleep(10 * time.Millisecond)
			w.mu.Lock()
			w.stall = max(w.stall, time.Since(before))
			w.mu.Unlock()
		}
		return nil
	})
	cache.WaitForCacheSync(r.Context().Done(), pods.HasSynced)
	return w
}

func (w *witness) see(pod *corev1.Pod, gone bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	gpus := translate.Requests(pod)[translate.NvidiaGPU]
	if pod.Spec.NodeName == "" || gpus.IsZero() {
		return
	}
	s := w.stays[pod.UID]
	if s == nil {
		s = &stay{user: "nobody", gpus: gpus.AsApproximateFloat64(), from: time.Now()}
		if record := translate.RecordOf(pod); record != nil {
			s.user = record.Terms.User
		}
		w.stays[pod.UID] = s
	}
	if ended := gone || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded; ended && s.to.IsZero() {
		s.to = time.Now()
	}
}

// expectLedger compares each user's GPU time with the stored ledger, once every pod has gone and Allot has stopped.
// It returns the users. Kubernetes' times are in whole seconds, so each pod may be off by one.
func (w *witness) expectLedger(r *rig) map[string]float64 {
	days, _, err := usage.Fetch(r.Context(), r.Client, install.DefaultNamespace, time.Time{}, time.Now())
	r.Must(err)
	rows, _ := (&usage.Query{ByUser: true}).Rows(days)
	booked, held, leeway := map[string]float64{}, map[string]float64{}, map[string]float64{}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.stays {
		held[s.user] += s.gpus * s.to.Sub(s.from).Seconds()
		leeway[s.user] += s.gpus * (time.Second + 2*w.stall).Seconds()
	}
	for _, row := range rows {
		booked[row.User] = row.GPU * 3600
		held[row.User] += 0 // so that a user who held nothing is compared too
	}
	for user := range held {
		r.Logf("%s held %.1f GPU-seconds, and is charged %.1f", user, held[user], booked[user])
		if math.Abs(held[user]-booked[user]) > leeway[user] {
			r.Errorf("the ledger is wrong about %s by more than %.1f", user, leeway[user])
		}
	}
	return held
}
