package guest

import (
	"context"
	"os"
	"slices"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

const (
	// maxPieces is how many pieces of input are known again if they are sent twice.
	maxPieces = 64
	ctrlD     = 4
)

// input feeds a process, one piece at a time.
type input struct {
	file     *os.File
	terminal bool
	// turn is held while a piece is written, and guards pieces.
	turn   chan struct{}
	pieces []*piece
}

// piece is how far some input has got.
type piece struct {
	name    string
	written int
}

// newInput returns an input whose first piece is under way.
func newInput(file *os.File, e Exec) *input {
	in := &input{file: file, terminal: e.Terminal != nil, turn: make(chan struct{}, 1)}
	in.turn <- struct{}{}
	go func() {
		defer func() { <-in.turn }()
		_, _ = file.Write(e.Stdin) // a command need not read it
		if !e.OpenStdin && !in.terminal {
			file.Close()
		}
	}()
	return in
}

// write gives the process whatever part of a piece it has not had yet.
func (in *input) write(ctx context.Context, name string, text []byte, last bool) error {
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if last && in.terminal {
		text = append(text, ctrlD)
	}
	if p := in.piece(name); p.written < len(text) {
		n, err := in.writeUntilDone(ctx, text[p.written:])
		if p.written += n; err != nil {
			return fault.Conflict.Errorf("the process takes no more input")
		}
	}
	if last && !in.terminal {
		in.file.Close()
	}
	return nil
}

func (in *input) piece(name string) *piece {
	if name == "" {
		return new(piece)
	}
	if i := slices.IndexFunc(in.pieces, func(p *piece) bool { return p.name == name }); i >= 0 {
		return in.pieces[i]
	}
	p := &piece{name: name}
	in.pieces = append(in.pieces[max(0, len(in.pieces)+1-maxPieces):], p)
	return p
}

func (in *input) writeUntilDone(ctx context.Context, text []byte) (int, error) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() { _ = in.file.SetWriteDeadline(time.Now()); close(interrupted) })
	n, err := in.file.Write(text)
	if !stop() {
		<-interrupted
		_ = in.file.SetWriteDeadline(time.Time{})
	}
	return n, err
}
