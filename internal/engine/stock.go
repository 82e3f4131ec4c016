package engine

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// SetInventory must be called before any stocked pod is reported.
func (e *Engine) SetInventory(inventory model.Inventory) { e.inventory = inventory }

// Retry has every blocked line tried again, because the inventory has changed.
func (e *Engine) Retry() { e.retryAll() }

// outOfStock asks the inventory about a stocked pod that otherwise fits, and returns its refusal.
func (n *node) outOfStock(p *pod, views []view) (refusal string) {
	var asked []model.PodID
	for i, v := range views {
		beside := slices.Sorted(slices.Values(n.loads[v].stocked))
		if i > 0 && slices.Equal(beside, asked) {
			continue
		}
		if asked, refusal = beside, p.shape.inventory.Refusal(p.ID, n.Name, beside); refusal != "" {
			break
		}
	}
	return refusal
}
