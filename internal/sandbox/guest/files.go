package guest

import "time"

// The types of an Entry.
const (
	File   = "file"
	Folder = "folder"
	Link   = "link"
	Other  = "other"
)

// Entry describes a file. For a link, that is the link itself.
type Entry struct {
	Path string `json:"path"` // absolute
	Type string `json:"type"`
	Size int64  `json:"size"`
	// Mode has the twelve bits that chmod sets.
	Mode uint32 `json:"mode"`
	// Owner and Group are names, or numbers where there are none.
	Owner    string    `json:"owner"`
	Group    string    `json:"group"`
	Modified time.Time `json:"modified"`
	// Target is what a link says, and TargetType the type of what it leads to, if that exists.
	Target     string `json:"target,omitempty"`
	TargetType string `json:"targetType,omitempty"`
}

// Watch is a folder whose changes the guest notes.
type Watch struct {
	ID   string `json:"id"`
	Path string `json:"path"`
}

// The types of a Change. A move is Renamed at the old name, and Created at the new.
const (
	Created = "create"
	Written = "write"
	Removed = "remove"
	Renamed = "rename"
	Chmoded = "chmod"
	// Dropped stands for changes that came too fast, or were read too late. List the folder again.
	Dropped = "dropped"
)

// Change is a line of a watch's changes.
type Change struct {
	Type string `json:"type"`
	// Name is relative to the watched folder.
	Name string `json:"name,omitempty"`
	// Entry is the file as it is when the change is read, if it still exists.
	Entry *Entry `json:"entry,omitempty"`
	// Offset is where to read on from.
	Offset int64 `json:"offset"`
}
