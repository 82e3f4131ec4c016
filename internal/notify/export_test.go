package notify

import "time"

// The limits.
const MaxTries, MaxWaiting = maxTries, maxWaiting

// Hurry shortens the pauses between tries, and between reminders.
func (n *Notifier) Hurry() { n.firstPause, n.remindEvery = time.Millisecond, 10*time.Millisecond }
