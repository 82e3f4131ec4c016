package scheduler

// Ping has the loop call answer when it next comes round, and then run a pass.
func (s *Scheduler) Ping(answer func()) { s.inbox.Post(answer) }
