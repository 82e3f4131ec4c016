// Package model holds the plain values that cross the engine's edge: the facts
// that go in, and the decisions and reasons that come out. It decides nothing,
// and imports only the standard library.
package model
