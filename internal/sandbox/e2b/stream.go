package e2b

import (
	"sync"
	"time"

	"connectrpc.com/connect"
)

// longestSilence is less than clients ask for, and than proxies usually bear.
const longestSilence = 30 * time.Second

// stream is the answer to a Connect call that has many messages.
type stream[Message any] struct {
	mu sync.Mutex
	// to is nil once the call has ended, and keeper until the stream is opened.
	to     *connect.ServerStream[Message]
	keeper *time.Timer
}

// open sends the first message. From then on, another fills any long silence.
func (s *stream[Message]) open(first, keepalive *Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.keeper == nil {
		s.keeper = time.AfterFunc(longestSilence, func() { _ = s.send(keepalive) }) // a broken connection ends the call by itself
	}
	return s.to.Send(first)
}

func (s *stream[Message]) isOpen() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keeper != nil
}

func (s *stream[Message]) send(m *Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.to == nil {
		return nil
	}
	if s.keeper != nil {
		s.keeper.Reset(longestSilence)
	}
	return s.to.Send(m)
}

func (s *stream[Message]) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.to = nil; s.keeper != nil {
		s.keeper.Stop()
	}
}
