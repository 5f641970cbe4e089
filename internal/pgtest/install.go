//go:build unix

package pgtest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

const dataDirectory = "data"

// An installation is PostgreSQL's binaries and the output of initdb. That output is held in memory, because no test
// could remove a directory that all tests share.
type installation struct {
	binDirectory string
	credential   *syscall.Credential // nil unless the tests run as root, which PostgreSQL rejects
	dataFiles    []fileEntry
}

type fileEntry struct {
	path        string
	isDirectory bool
	content     []byte
}

var loadInstallation = sync.OnceValues(func() (_ *installation, err error) {
	in := &installation{}
	in.binDirectory, err = findBinDirectory()
	if err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return nil, err
		}
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		in.credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	return in, in.initData()
})

func findBinDirectory() (directory string, err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		return "", errors.New("initdb is neither on PATH nor under /usr/lib/postgresql; " +
			"install the Debian package postgresql")
	}
	initdb, err := filepath.EvalSymlinks(found[len(found)-1])
	return filepath.Dir(initdb), err
}

func (in *installation) newCommand(program string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(in.binDirectory, program), args...)
	command.Dir = "/"
	command.SysProcAttr = &syscall.SysProcAttr{Credential: in.credential}
	return command
}

// createTempDirectory replaces t.TempDir, which the server's user could not enter.
func (in *installation) createTempDirectory() (string, error) {
	directory, err := os.MkdirTemp("", "pgtest")
	return directory, cmp.Or(err, in.changeOwner(directory))
}

func (in *installation) changeOwner(path string) error {
	if in.credential == nil {
		return nil
	}
	return os.Chown(path, int(in.credential.Uid), int(in.credential.Gid))
}

func (in *installation) writeEntry(directory string, e fileEntry) error {
	path := filepath.Join(directory, e.path)
	if e.isDirectory {
		return cmp.Or(os.Mkdir(path, 0o700), in.changeOwner(path))
	}
	return cmp.Or(os.WriteFile(path, e.content, 0o600), in.changeOwner(path))
}

func (in *installation) initData() (err error) {
	directory, err := in.createTempDirectory()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(directory)) }()
	if err := in.writeEntry(directory, fileEntry{path: "password", content: []byte(password)}); err != nil {
		return err
	}
	initdb := in.newCommand("initdb", "-D", filepath.Join(directory, dataDirectory), "--no-sync", "--wal-segsize=1",
		"--username=twoway", "--auth=scram-sha-256", "--pwfile="+filepath.Join(directory, "password"),
		"--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US")
	output, err := initdb.CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return fs.WalkDir(os.DirFS(directory), dataDirectory, func(path string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		e := fileEntry{path: path, isDirectory: found.IsDir()}
		if !e.isDirectory {
			e.content, err = os.ReadFile(filepath.Join(directory, path))
		}
		in.dataFiles = append(in.dataFiles, e)
		return err
	})
}

func (in *installation) copyData(directory string) error {
	for _, e := range in.dataFiles {
		if err := in.writeEntry(directory, e); err != nil {
			return err
		}
	}
	return nil
}
