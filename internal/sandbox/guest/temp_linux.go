package guest

import (
	"os"

	"golang.org/x/sys/unix"

	"allot.sh/allot/internal/sandbox/rootfs"
)

// TempCommand is the argument that has allot-shim call ArchiveTemp.
const TempCommand = "archive-temp"

// ArchiveTemp writes /tmp as a tar to descriptor 3, if it is a file system of its own.
func ArchiveTemp() error {
	var temp unix.Statfs_t
	if unix.Statfs("/tmp", &temp) != nil || temp.Type != unix.TMPFS_MAGIC {
		return nil
	}
	return rootfs.Write(os.NewFile(3, "archive"), "/tmp")
}
