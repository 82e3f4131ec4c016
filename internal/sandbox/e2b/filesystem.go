package e2b

import (
	"context"
	"io/fs"
	"math"
	"path"

	"google.golang.org/protobuf/types/known/timestamppb"

	"allot.sh/allot/internal/sandbox/e2b/envdpb"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

func showEntry(e guest.Entry) *envdpb.Entry {
	mode := fs.FileMode(e.Mode).Perm()
	shown := &envdpb.Entry{
		Name: path.Base(e.Path), Path: e.Path, Size: e.Size, Mode: uint32(mode), Owner: e.Owner, Group: e.Group, ModifiedTime: timestamppb.New(e.Modified),
	}
	switch e.Type {
	case guest.File:
		shown.Type = envdpb.FileType_FILE_TYPE_FILE
	case guest.Folder:
		shown.Type, mode = envdpb.FileType_FILE_TYPE_DIRECTORY, mode|fs.ModeDir
	case guest.Link:
		shown.Type, shown.SymlinkTarget, mode = envdpb.FileType_FILE_TYPE_SYMLINK, &e.Target, mode|fs.ModeSymlink
	}
	shown.Permissions = mode.String()
	return shown
}

func answerEntry(e guest.Entry, err error) (*envdpb.EntryResponse, error) {
	return &envdpb.EntryResponse{Entry: showEntry(e)}, err
}

func (c *call) stat(ctx context.Context, in *envdpb.PathRequest) (*envdpb.EntryResponse, error) {
	return answerEntry(c.guest.Stat(ctx, c.locate(in.GetPath())))
}

func (c *call) makeFolder(ctx context.Context, in *envdpb.PathRequest) (*envdpb.EntryResponse, error) {
	made, err := c.guest.MakeFolder(ctx, c.locate(in.GetPath()))
	return answerEntry(made, recode(err, fault.Conflict, already))
}

// errNoPath keeps a forgotten path from meaning the working folder, where that would destroy it.
var errNoPath = fault.Invalid.Errorf("the request needs a path")

func (c *call) move(ctx context.Context, in *envdpb.MoveRequest) (*envdpb.EntryResponse, error) {
	if in.GetSource() == "" || in.GetDestination() == "" {
		return nil, errNoPath
	}
	return answerEntry(c.guest.Move(ctx, c.locate(in.GetSource()), c.locate(in.GetDestination())))
}

func (c *call) remove(ctx context.Context, in *envdpb.PathRequest) (*envdpb.Empty, error) {
	if in.GetPath() == "" {
		return nil, errNoPath
	}
	return nothing, c.guest.Remove(ctx, c.locate(in.GetPath()))
}

func (c *call) listFolder(ctx context.Context, in *envdpb.ListRequest) (*envdpb.Entries, error) {
	entries, err := c.guest.List(ctx, c.locate(in.GetPath()), int(min(max(in.GetDepth(), 1), math.MaxInt16)))
	list := &envdpb.Entries{}
	for _, e := range entries {
		list.Entries = append(list.Entries, showEntry(e))
	}
	return list, err
}
