package kube

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// A list in Kubernetes' protobuf form is a prefix and then an envelope. The envelope's second
// field is the list, and each second field of that is an item. client-go reads only whole
// lists, and on the way copies them several times over.

const (
	listPrefix = "k8s\x00"
	// maxItem is far above the 3 MiB that an API server accepts.
	maxItem      = 64 << 20
	contentField = 2
)

// eachItem passes on each item of a list as it arrives. The bytes last only for the call.
func eachItem(list io.Reader, visit func(item []byte) error) error {
	r := bufio.NewReaderSize(list, 64<<10)
	if prefix, err := r.Peek(len(listPrefix)); !bytes.Equal(prefix, []byte(listPrefix)) {
		return errors.Join(errors.New("the answer is not in protobuf"), err)
	}
	_, _ = r.Discard(len(listPrefix)) // it has been seen
	for {
		field, size, _, err := readHeader(r)
		switch {
		case err == nil && field == contentField:
			return readItems(r, size, visit)
		case err == nil:
			_, err = io.CopyN(io.Discard, r, size)
		}
		if err != nil {
			return fmt.Errorf("the list is cut short: %w", err)
		}
	}
}

func readItems(r *bufio.Reader, left int64, visit func([]byte) error) error {
	var item []byte
	for left > 0 {
		field, size, header, err := readHeader(r)
		if left -= header + size; err == nil && (left < 0 || size > maxItem) {
			return fmt.Errorf("the list has a part of %d bytes, which is too many", size)
		}
		if err == nil {
			item = slices.Grow(item[:0], int(size))[:size]
			_, err = io.ReadFull(r, item)
		}
		if err != nil {
			return fmt.Errorf("the list is cut short: %w", err)
		}
		if field == contentField {
			if err := visit(item); err != nil {
				return err
			}
		}
	}
	return nil
}

// readHeader reads the start of a field that has a length, as all of an envelope's and a list's do.
func readHeader(r *bufio.Reader) (field protowire.Number, size, header int64, err error) {
	tag, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, 0, 0, err
	}
	length, err := binary.ReadUvarint(r)
	field, kind := protowire.DecodeTag(tag)
	if err == nil && (kind != protowire.BytesType || length > 1<<40) {
		return 0, 0, 0, fmt.Errorf("field %d is not part of a list", field)
	}
	return field, int64(length), int64(protowire.SizeVarint(tag) + protowire.SizeVarint(length)), err
}
