package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
)

func TestImageServesCallsAsUnprivilegedUser(t *testing.T) {
	t.Parallel()
	s := newImageStore(t)
	s.buildImage("twoway")
	config := gjson.Get(s.runBuildah("inspect", "--type", "image", "twoway"), "OCIv1.config")
	if actual, expected := config.Get("User").String(), "65532:65532"; actual != expected {
		t.Errorf("the image's user is %q, expected %q", actual, expected)
	}
	container := s.runBuildah("from", "--pull-never", "twoway")
	// buildah run applies the image's user, but not its entry point.
	entryPoint := listStrings(config.Get("Entrypoint"))
	startInContainer := func(args ...string) *process {
		run := []string{"run", "--isolation", "chroot", "--env", "GATEWAY_API_KEY=" + adminKey, container, "--"}
		return s.startBuildah(slices.Concat(run, entryPoint, args)...)
	}

	// The container shares the host's network, so the default command's ports are overridden.
	server := startInContainer(append(listStrings(config.Get("Cmd")), "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0")...)
	defer stopBuildah(server)
	g := waitForListening(t, server).waitUntilReady()
	g.assertRoundTrip("lamp", g.addDevice("lamp", 1))
	g.get("/").assertStatus(http.StatusOK)
	stopBuildah(server)

	if startInContainer("backup", "--data", "/data", "/tmp/backup.db").waitForExit() != 0 {
		t.Error("a backup of /data to /tmp failed")
	}
	startInContainer("backup", "--data", "/data", "/etc/backup.db").waitForOutput("permission denied")
}

func listStrings(array gjson.Result) (values []string) {
	for _, element := range array.Array() {
		values = append(values, element.String())
	}
	return values
}

// An imageStore is buildah's storage in a temporary directory.
type imageStore struct {
	t       *testing.T
	command []string // the arguments of env that run buildah on this storage
}

func newImageStore(t *testing.T) *imageStore {
	directory := t.TempDir()
	s := &imageStore{t, []string{
		"TMPDIR=" + directory, "XDG_DATA_HOME=" + directory, "nice", findProgram(t, "buildah"), "--storage-driver", "vfs",
		"--root", filepath.Join(directory, "storage"), "--runroot", filepath.Join(directory, "run"),
	}}
	t.Cleanup(func() { // without root, only buildah can delete the files of the image's user
		if output, err := s.newCommand("rmi", "--all", "--force").CombinedOutput(); err != nil {
			t.Errorf("buildah rmi: %v\n%s", err, output)
		}
	})
	return s
}

func (s *imageStore) newCommand(args ...string) *exec.Cmd {
	return exec.Command("env", slices.Concat(s.command, args)...)
}

// runBuildah returns the standard output, and fails the test if buildah fails.
func (s *imageStore) runBuildah(args ...string) string {
	s.t.Helper()
	var stderr strings.Builder
	command := s.newCommand(args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		s.t.Fatalf("buildah %v: %v\n%s%s", args, err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}

func (s *imageStore) startBuildah(args ...string) *process {
	return startCommand(s.t, s.newCommand(args...))
}

// stopBuildah sends SIGTERM, at which buildah kills the container's process. SIGKILL could leave that running.
func stopBuildah(p *process) {
	p.signal(syscall.SIGTERM)
	p.waitForExit()
}

// buildImage builds the Dockerfile offline, with the host's toolchain, module cache and build cache mounted.
func (s *imageStore) buildImage(name string) {
	s.t.Helper()
	if output, err := exec.Command("env", "GOPROXY=off", "go", "mod", "download").CombinedOutput(); err != nil {
		s.t.Fatalf("the module cache is incomplete; run `go mod download`: %v\n%s", err, output)
	}
	s.createGoImage()
	mountGoDirectory := func(variable, target string) string {
		return "--volume=" + runInDirectory(s.t, ".", "go", "env", variable) + ":" + target
	}
	s.runBuildah("bud", "--isolation", "chroot", "--pull-never", "--tag", name,
		mountGoDirectory("GOROOT", "/usr/local/go:ro"), mountGoDirectory("GOMODCACHE", "/go/pkg/mod:ro"),
		mountGoDirectory("GOCACHE", "/go/cache"), "..")
}

// createGoImage creates a substitute for the golang image of the version in go.mod, from the host's files.
func (s *imageStore) createGoImage() {
	s.t.Helper()
	root := s.t.TempDir()
	programs := []string{"/bin/sh", "/bin/mkdir"}
	libraries := regexp.MustCompile(`/\S+ \(`).FindAllString(runInDirectory(s.t, root, "ldd", programs...), -1)
	copyArgs := append([]string{"--parents", "--dereference", "--target-directory", root}, programs...)
	for _, library := range slices.Compact(slices.Sorted(slices.Values(libraries))) {
		copyArgs = append(copyArgs, strings.TrimSuffix(library, " ("))
	}
	runInDirectory(s.t, root, "cp", append(copyArgs, "/etc/ssl/certs/ca-certificates.crt")...)
	runInDirectory(s.t, root, "mkdir", "tmp")

	container := s.runBuildah("from", "scratch")
	s.runBuildah("copy", container, root, "/")
	s.runBuildah("config", "--env", "PATH=/usr/local/go/bin:/bin", "--env", "GOPATH=/go", "--env", "GOCACHE=/go/cache",
		"--env", "GOPROXY=off", container)
	version := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindSubmatch(must(os.ReadFile("../go.mod")))[1]
	s.runBuildah("commit", "--rm", container, "docker.io/library/golang:"+string(version))
}
