package manifest

import "errors"

// JSON returns the object's text, for a reader that does its own decoding.
func (o Object) JSON() []byte { return o.body }

// Plainly rewords an error from decoding JSON, on one line and without Go's type names.
func Plainly(err error) error { return errors.New(describe(err)) }
