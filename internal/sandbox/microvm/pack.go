//go:build linux

package microvm

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/rootfs"
)

// In a template's folder.
const (
	kernelFile = "kernel"
	initrdFile = "initrd"
	diskFile   = "disk"
)

// drivers are the modules that the guest needs, in the order that most kernels want. A kernel may have any of them built in.
var drivers = strings.Fields("virtio_ring virtio virtio_mmio virtio_blk failover net_failover virtio_net crc16 crc32c_generic mbcache jbd2 ext4 overlay")

type kernel struct {
	image   string
	modules []string
}

func findKernel(root string) (k kernel, err error) {
	images, _ := filepath.Glob(filepath.Join(root, "boot", "vmlinuz-*"))
	if len(images) == 0 {
		return k, fmt.Errorf("%s has no boot/vmlinuz-*: unpack a kernel package there", root)
	}
	k.image = images[len(images)-1]
	found := map[string]string{}
	for _, lib := range []string{"lib", "usr/lib"} {
		dir := filepath.Join(root, lib, "modules", strings.TrimPrefix(filepath.Base(k.image), "vmlinuz-"))
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if name, _, ok := strings.Cut(filepath.Base(path), ".ko"); ok {
				found[name] = path
			}
			return nil
		})
	}
	for _, name := range drivers {
		if path, ok := found[name]; ok {
			k.modules = append(k.modules, path)
		}
	}
	return k, nil
}

// Pack implements machine.Runtime.
func (r *Runtime) Pack(ctx context.Context, dir string) error {
	tree := filepath.Join(dir, "tree")
	if err := rootfs.Extract(filepath.Join(dir, machine.RootFile), tree); err != nil {
		return err
	}
	return cmp.Or(makeDisk(ctx, tree, filepath.Join(dir, diskFile)), os.RemoveAll(tree),
		rootfs.Copy(r.kernel.image, filepath.Join(dir, kernelFile)), r.makeInitrd(filepath.Join(dir, initrdFile)))
}

// Unpack implements machine.Runtime. QEMU opens the files again as nobody.
func (*Runtime) Unpack(_ context.Context, dir string) (err error) {
	for _, name := range []string{kernelFile, initrdFile, diskFile} {
		err = cmp.Or(err, os.Chmod(filepath.Join(dir, name), 0o644))
	}
	return err
}

func makeDisk(ctx context.Context, tree, disk string) error {
	const block = 4096
	var blocks, files int64 = 2048, 64
	err := filepath.Walk(tree, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			blocks, files = blocks+info.Size()/block+2, files+1
		}
		return err
	})
	if err != nil {
		return err
	}
	output, err := exec.CommandContext(ctx, "mke2fs", "-q", "-t", "ext4", "-O", "^has_journal,^resize_inode", "-m", "0",
		"-b", fmt.Sprint(block), "-N", fmt.Sprint(files), "-d", tree, disk, fmt.Sprint(blocks+blocks/20)).CombinedOutput()
	if err != nil {
		return fmt.Errorf("mke2fs: %w: %.600s", err, bytes.TrimSpace(output))
	}
	return nil
}

// makeInitrd writes the guest and its modules in the kernel's "newc" cpio format.
func (r *Runtime) makeInitrd(path string) error {
	var archive bytes.Buffer
	pad := func() { archive.Write(make([]byte, -archive.Len()&3)) }
	add := func(name string, mode int, content []byte) {
		archive.WriteString("070701")
		for _, field := range []int{archive.Len(), mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0} {
			fmt.Fprintf(&archive, "%08x", field)
		}
		archive.WriteString(name + "\x00")
		pad()
		archive.Write(content)
		pad()
	}
	files := map[string]string{"init": r.host.Shim}
	for i, module := range r.kernel.modules {
		files[fmt.Sprintf("modules/%02d-%s", i, filepath.Base(module))] = module
	}
	add("modules", 0o040755, nil)
	for name, from := range files {
		content, err := os.ReadFile(from)
		if err != nil {
			return err
		}
		add(name, 0o100755, content)
	}
	add("TRAILER!!!", 0, nil)
	return os.WriteFile(path, archive.Bytes(), 0o644)
}
