// Package layout tests the rules on imports that docs/architecture.md states.
package layout
