package e2e

import (
	"cmp"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// runInDirectory returns a program's output, and fails the test if the program fails.
func runInDirectory(t *testing.T, directory, name string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), findProgram(t, name), args...)
	command.Dir = directory
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// cloneAsRelease commits the working tree to a temporary repository, tags the commit, and clones the repository.
func cloneAsRelease(t *testing.T, tag string) (clone string) {
	origin := t.TempDir()
	clone = t.TempDir()
	runGit := func(args ...string) {
		command := []string{
			"GIT_CONFIG_GLOBAL=/dev/null", "git", "-c", "user.name=test", "-c", "user.email=test@example.com",
		}
		runInDirectory(t, origin, "env", append(command, args...)...)
	}
	runGit("init")
	runGit("--work-tree", must(filepath.Abs("..")), "add", "--all")
	runGit("commit", "--message", "Release")
	runGit("tag", tag)
	runGit("clone", "file://"+origin, clone)
	return clone
}

func TestInstalledGatewayNeedsNoCheckout(t *testing.T) {
	t.Parallel()
	const tag = "v1.2.3-rc.1"
	clone := cloneAsRelease(t, tag)
	goBin := t.TempDir()
	root := t.TempDir()
	dist := filepath.Join(clone, "packaging/dist")
	architecture := cmp.Or(map[string]string{"arm": "armv7"}[runtime.GOARCH], runtime.GOARCH)
	runInDirectory(t, clone, "nice", "packaging/build", "linux/"+architecture)
	runInDirectory(t, clone, "nice", "env", "GOBIN="+goBin, "go", "install", "-buildvcs=auto", "./cmd/gateway")
	runInDirectory(t, dist, "sha256sum", "--check", "SHA256SUMS")
	deb := filepath.Join(dist, "twoway_1.2.3~rc.1_"+runInDirectory(t, dist, "dpkg", "--print-architecture")+".deb")
	runInDirectory(t, dist, "dpkg-deb", "--raw-extract", deb, root)
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}

	for _, installed := range []string{filepath.Join(root, "usr/bin/gateway"), filepath.Join(goBin, "gateway")} {
		actual := runInDirectory(t, root, installed, "version")
		if !strings.HasPrefix(actual, "gateway "+tag+" go1.") {
			t.Errorf("%s reports the version %q", installed, actual)
		}
		demo := startProcess(t, nil, "env", "--chdir", t.TempDir(), installed, "demo", "--http", ":0", "--mqtt", ":0")
		line := demo.waitForOutput(`curl (http://[^/]+)(\S+) -d '(.*)'`)
		g := &gateway{process: demo, url: line[1], client: &http.Client{Transport: &http.Transport{}}}
		g.post(line[2], line[3]).assertReply(`{"on":true}`)
		g.stop()
	}
	assertServiceWorks(t, root)
}

// assertServiceWorks runs the unit's command with the package's config, with their paths moved under root.
func assertServiceWorks(t *testing.T, root string) {
	readFile := func(path string) string {
		content := string(must(os.ReadFile(filepath.Join(root, path))))
		return regexp.MustCompile(`([ =])/`).ReplaceAllString(content, "${1}"+root+"/")
	}
	const config, logs = "/etc/twoway/gateway.yaml", "/var/log/twoway"
	if !strings.Contains(readFile("DEBIAN/conffiles"), config+"\n") {
		t.Error("an upgrade would overwrite the config")
	}
	if err := os.WriteFile(root+config, []byte(readFile(config)), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(root+logs, 0o700); err != nil {
		t.Fatal(err)
	}
	unit := readFile("lib/systemd/system/twoway.service")
	command := strings.Fields(regexp.MustCompile(`ExecStart=(.*)`).FindStringSubmatch(unit)[1])
	p := startProcess(t, nil, command[0], append(command[1:], "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0")...)
	g := waitForListening(t, p).withAPIKey(strings.TrimSpace(readFile("var/lib/twoway/admin.key")))
	g.signal(syscall.SIGHUP)
	g.registerDevices("lamp")
	g.stop()
	rotated := regexp.MustCompile(`(?m)^(\S+) \{`).FindStringSubmatch(readFile("etc/logrotate.d/twoway"))[1]
	if audit := readFile(rotated); !strings.Contains(audit, `"lamp"`) {
		t.Errorf("%s contains %q", rotated, audit)
	}
}
