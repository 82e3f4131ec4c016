package localcluster

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	kubernetesRelease = "v1.34.3"
	etcdRelease       = "v3.6.5"
)

// releases says where the makers of Kubernetes and etcd publish their builds,
// and which platform's to take.
type releases struct {
	kubernetesURL, etcdURL string
	os, arch               string
}

var officialReleases = releases{
	kubernetesURL: "https://dl.k8s.io/release",
	etcdURL:       "https://github.com/etcd-io/etcd/releases/download",
	os:            runtime.GOOS,
	arch:          runtime.GOARCH,
}

// download puts every program in bin.
func (r releases) download(ctx context.Context, bin string) error {
	if r.os != "linux" {
		return fmt.Errorf("there is no official %s for %s: build one and set %s, as docs/local-cluster.md shows",
			apiServer, r.os, assetsVariable)
	}
	if err := os.MkdirAll(bin, 0o750); err != nil {
		return err
	}
	for _, name := range []string{apiServer, controllerManager, kubectl} {
		url := fmt.Sprintf("%s/%s/bin/linux/%s/%s", r.kubernetesURL, kubernetesRelease, r.arch, name)
		if err := downloadChecked(ctx, url, url+".sha256", filepath.Join(bin, name)); err != nil {
			return err
		}
	}
	folder := r.etcdURL + "/" + etcdRelease
	name := fmt.Sprintf("etcd-%s-linux-%s.tar.gz", etcdRelease, r.arch)
	archive := filepath.Join(bin, name)
	if err := downloadChecked(ctx, folder+"/"+name, folder+"/SHA256SUMS", archive); err != nil {
		return err
	}
	defer os.Remove(archive)
	if err := extract(archive, etcd, bin); err != nil {
		return fmt.Errorf("unpack %s from %s: %w", etcd, name, err)
	}
	return nil
}

// downloadChecked saves url as file, and removes it unless its SHA-256 sum is
// the one published at sumsURL.
func downloadChecked(ctx context.Context, url, sumsURL, file string) error {
	var sums strings.Builder
	err := get(ctx, sumsURL, func(body io.Reader) error {
		_, err := io.Copy(&sums, body)
		return err
	})
	if err != nil {
		return err
	}
	hash := sha256.New()
	err = get(ctx, url, func(body io.Reader) error { return saveProgram(file, io.TeeReader(body, hash)) })
	if err == nil && hex.EncodeToString(hash.Sum(nil)) != sumOf(path.Base(url), sums.String()) {
		err = fmt.Errorf("%s does not match its checksum in %s", url, sumsURL)
	}
	if err != nil {
		_ = os.Remove(file)
	}
	return err
}

// sumOf reads a file's sum from a lone sum, or from lines of "<sum> <name>".
func sumOf(name, sums string) string {
	for line := range strings.Lines(sums) {
		if words := strings.Fields(line); len(words) == 1 || len(words) == 2 && words[1] == name {
			return words[0]
		}
	}
	return ""
}

func get(ctx context.Context, url string, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("download %s: %s", url, response.Status)
	}
	if err := read(response.Body); err != nil {
		return fmt.Errorf("download %s: %w", url, err)
	}
	return nil
}

// extract saves the archive's first file of that name in bin.
func extract(archive, name, bin string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(unzipped); ; {
		entry, err := entries.Next()
		if err != nil {
			return err
		}
		if entry.Typeflag == tar.TypeReg && path.Base(entry.Name) == name {
			return saveProgram(filepath.Join(bin, name), entries)
		}
	}
}

func saveProgram(name string, content io.Reader) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
