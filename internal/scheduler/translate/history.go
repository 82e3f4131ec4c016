package translate

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

const (
	movesVersion = 1
	// maxMoves bounds the annotation. A crash loses the holds of any further moves, and nothing else.
	maxMoves = 256
)

// storedMoves is the value of api.MovesAnnotation.
type storedMoves struct {
	Version int          `json:"version"`
	Moves   []storedMove `json:"moves"`
}

type storedMove struct {
	Owner    string         `json:"owner"`
	Node     string         `json:"node"`
	Requests storedRequests `json:"requests"`
	Ports    []storedPort   `json:"ports,omitempty"`
	Until    time.Time      `json:"until"`
}

// storedRequests are quantities, kept as text until they are known to be quick to parse.
type storedRequests map[corev1.ResourceName]string

func (r storedRequests) size() (_ model.Size, ok bool) {
	list := make(corev1.ResourceList, len(r))
	for name, text := range r {
		if !modestQuantity.MatchString(text) {
			return model.Size{}, false
		}
		var err error
		if list[name], err = resource.ParseQuantity(text); err != nil {
			return model.Size{}, false
		}
	}
	s, problem := size(list)
	return s, problem == "" && len(s.Named) <= maxResources
}

type storedPort struct {
	IP       string `json:"ip,omitempty"`
	Protocol string `json:"protocol,omitempty"`
	Number   int32  `json:"number"`
}

// readHistory treats what it cannot read as absent: a damaged record must not stop a workload.
// Users can write these annotations, so the engine believes no time in them that cannot be true.
func readHistory(annotations map[string]string) model.History {
	at := func(key string) time.Time {
		t, _ := time.Parse(time.RFC3339, annotations[key])
		return t
	}
	h := model.History{Started: at(api.LastStartAnnotation), Evicted: at(api.LastEvictionAnnotation), Broken: at(api.StaleSinceAnnotation)}
	readTiming(annotations[api.HistoryAnnotation], &h)
	var stored storedMoves
	if text := annotations[api.MovesAnnotation]; text == "" || json.Unmarshal([]byte(text), &stored) != nil || stored.Version != movesVersion {
		return h
	}
	for _, m := range stored.Moves[:min(len(stored.Moves), maxMoves)] {
		s, ok := m.Requests.size()
		if !ok || m.Node == "" || len(m.Ports) > maxPorts {
			continue
		}
		move := model.Move{Owner: m.Owner, Node: m.Node, Size: s, Until: m.Until}
		for _, port := range m.Ports {
			move.Ports = append(move.Ports, model.Port(port))
		}
		h.Moves = append(h.Moves, move)
	}
	return h
}

// HistoryAnnotations returns the annotations that record a history. An empty value means absent.
func HistoryAnnotations(h model.History) map[string]string {
	annotations := map[string]string{
		api.LastStartAnnotation: stamp(h.Started), api.LastEvictionAnnotation: stamp(h.Evicted),
		api.StaleSinceAnnotation: stamp(h.Broken), api.MovesAnnotation: "",
		api.HistoryAnnotation: timingText(&h), api.LatestStartAnnotation: stamp(h.Plan.Start),
	}
	if len(h.Moves) == 0 {
		return annotations
	}
	stored := storedMoves{Version: movesVersion}
	for _, m := range h.Moves[:min(len(h.Moves), maxMoves)] {
		requests := ResourceList(m.Size.Amounts)
		delete(requests, NvidiaGPU)
		for _, named := range m.Size.Named {
			requests[corev1.ResourceName(named.Name)] = *resource.NewQuantity(named.Amount, resource.DecimalSI)
		}
		move := storedMove{Owner: m.Owner, Node: m.Node, Requests: storedRequests{}, Until: m.Until.UTC().Truncate(time.Second)}
		for name, quantity := range requests {
			move.Requests[name] = quantity.String()
		}
		for _, port := range m.Ports {
			move.Ports = append(move.Ports, storedPort(port))
		}
		stored.Moves = append(stored.Moves, move)
	}
	if text, err := json.Marshal(stored); err == nil {
		annotations[api.MovesAnnotation] = string(text)
	}
	return annotations
}

// stamp rounds up to a second, so that a restart never shortens a protection that counts from the time.
func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Add(time.Second - 1).UTC().Format(time.RFC3339)
}
