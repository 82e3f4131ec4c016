package translate

import (
	"math"
	"reflect"

	"allot.sh/allot/internal/model"
)

// maxVacancies bounds those that are read back.
const maxVacancies = 4096

// storedLife is the part of a History that is about its gang's members. A subgroup that is left out is the group itself.
type storedLife struct {
	Met       []storedMinimum   `json:"met,omitempty"`
	Finished  []storedFinished  `json:"finished,omitempty"`
	Vacancies []storedVacancies `json:"vacancies,omitempty"`
}

type storedMinimum struct {
	Subgroup string `json:"subgroup,omitzero"`
	Min      int    `json:"min"`
}

type storedFinished struct {
	Subgroup string `json:"subgroup,omitzero"`
	Listed   int    `json:"listed,omitzero"`
	Gone     int    `json:"gone,omitzero"`
}

// storedVacancies is a run of vacancies that differ only in their nodes.
type storedVacancies struct {
	Subgroup  string        `json:"subgroup,omitzero"`
	Nodes     []string      `json:"nodes"`
	MilliCPUs int64         `json:"milliCPUs,omitzero"`
	Bytes     int64         `json:"bytes,omitzero"`
	MicroGPUs int64         `json:"microGPUs,omitzero"`
	OtherGPUs int64         `json:"otherMicroGPUs,omitzero"`
	Named     []storedNamed `json:"named,omitempty"`
}

type storedNamed struct {
	Name   string `json:"name"`
	Amount int64  `json:"amount"`
	IsGPU  bool   `json:"isGPU,omitzero"`
}

func storeLife(h *model.History) (stored storedLife) {
	for _, m := range h.Met {
		stored.Met = append(stored.Met, storedMinimum(m))
	}
	for _, f := range h.Finished {
		stored.Finished = append(stored.Finished, storedFinished(f))
	}
	var last model.Vacancy
	for i, v := range h.Vacancies {
		if last.Node = v.Node; i == 0 || !reflect.DeepEqual(last, v) {
			a := v.Size.Amounts
			run := storedVacancies{Subgroup: v.Subgroup, MilliCPUs: a[model.CPU], Bytes: a[model.Memory], MicroGPUs: a[model.GPU], OtherGPUs: v.OtherGPUs}
			for _, named := range v.Size.Named {
				run.Named = append(run.Named, storedNamed(named))
			}
			stored.Vacancies, last = append(stored.Vacancies, run), v
		}
		run := &stored.Vacancies[len(stored.Vacancies)-1]
		run.Nodes = append(run.Nodes, v.Node)
	}
	return stored
}

// readInto cuts each number down to what it can be.
func (stored *storedLife) readInto(h *model.History) {
	count := func(n int) int { return min(max(n, 0), math.MaxInt32) }
	amount := func(n int64) int64 { return min(max(n, 0), model.MaxAmount) }
	for _, m := range stored.Met {
		h.Met = append(h.Met, model.Minimum{Subgroup: m.Subgroup, Min: count(m.Min)})
	}
	for _, f := range stored.Finished {
		h.Finished = append(h.Finished, model.Finished{Subgroup: f.Subgroup, Listed: count(f.Listed), Gone: count(f.Gone)})
	}
	for _, run := range stored.Vacancies {
		v := model.Vacancy{Subgroup: run.Subgroup, OtherGPUs: amount(run.OtherGPUs)}
		v.Size.Amounts = model.Amounts{model.CPU: amount(run.MilliCPUs), model.Memory: amount(run.Bytes), model.GPU: amount(run.MicroGPUs)}
		for _, named := range run.Named[:min(len(run.Named), maxResources)] {
			v.Size.Named = append(v.Size.Named, model.NamedAmount{Name: named.Name, Amount: amount(named.Amount), IsGPU: named.IsGPU})
		}
		for _, v.Node = range run.Nodes {
			if v.Node != "" && len(h.Vacancies) < maxVacancies {
				h.Vacancies = append(h.Vacancies, v)
			}
		}
	}
}
