package translate

import (
	kai "allot.sh/allot/api/kai/v1alpha1"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
)

// Topology translates a topology.
func Topology(topology *kai.Topology) model.Topology {
	t := model.Topology{Name: topology.Name}
	for _, level := range topology.Spec.Levels {
		t.Levels = append(t.Levels, model.Level{Label: level.NodeLabel, Alias: level.Alias})
	}
	return t
}

func (p *problems) locality(what string, c v2alpha2.TopologyConstraint) model.Locality {
	if c.Topology == "" {
		if c.RequiredTopologyLevel != "" {
			p.add("%s has the requiredTopologyLevel %q and names no topology", what, c.RequiredTopologyLevel)
		}
		return model.Locality{}
	}
	return model.Locality{Topology: c.Topology, Required: c.RequiredTopologyLevel, Preferred: c.PreferredTopologyLevel}
}
