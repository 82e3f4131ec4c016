package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// maxVainCuts bounds the cuts in a row with nothing read between them, as a file that cannot be read gives.
const maxVainCuts = 5

// download is the content of a file. If its connection is cut it carries on from where it was, unless the file has changed.
type download struct {
	io.ReadCloser
	ctx context.Context
	// open asks for the file again, and version is the tag that it had at first.
	open    func(http.Header) (*http.Response, error)
	version string
	offset  int64
	cuts    int // since anything was last read
}

func (d *download) Read(b []byte) (int, error) {
	n, err := d.ReadCloser.Read(b)
	if n > 0 {
		d.offset, d.cuts = d.offset+int64(n), 0
	}
	if err == nil || err == io.EOF || d.ctx.Err() != nil || d.cuts == maxVainCuts {
		return n, err
	}
	d.cuts++
	return n, persist(d.ctx, func() (bool, error) { return false, d.reopen() })
}

func (d *download) reopen() error {
	// A range must not be empty, and the whole may have been read.
	overlap := min(d.offset, 1)
	response, err := d.open(http.Header{"Range": {fmt.Sprintf("bytes=%d-", d.offset-overlap)}, "If-Range": {d.version}}) //nolint:bodyclose // Close does
	if err != nil {
		return err
	}
	_ = d.Close()
	d.ReadCloser = response.Body
	if response.StatusCode != http.StatusPartialContent {
		_ = d.Close()
		return fmt.Errorf("the copy was cut off after %d bytes, and the file has changed since", d.offset)
	}
	if _, err := io.CopyN(io.Discard, response.Body, overlap); err != nil {
		return cutError{err}
	}
	return nil
}
