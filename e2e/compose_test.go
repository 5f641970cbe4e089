package e2e

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	osuser "os/user"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/twoway/twoway/internal/pgtest"
)

const composeFile = "../docker-compose.yml"

type composeService struct {
	Build, Restart                    string
	Profiles, Command, Ports, Volumes []string
	Environment                       map[string]string
}

func readComposeServices(t *testing.T) map[string]composeService {
	t.Helper()
	var file struct{ Services map[string]composeService }
	if err := yaml.UnmarshalWithOptions(must(os.ReadFile(composeFile)), &file, yaml.AllowDuplicateMapKey()); err != nil {
		t.Fatal(err)
	}
	return file.Services
}

func generateComposeSecrets() map[string]string {
	secrets := map[string]string{}
	for _, name := range []string{
		"GATEWAY_API_KEY", "REDIS_PASSWORD", "POSTGRES_PASSWORD", "BROKER_PASSWORD", "DEVICE_PASSWORD",
	} {
		secrets[name] = rand.Text()
	}
	return secrets
}

// startComposeConfig runs `docker compose config`, which needs no Docker daemon. It reads no .env file.
func startComposeConfig(t *testing.T, profile string, secrets map[string]string) *process {
	t.Helper()
	command := []string{"docker", "compose"}
	if err := exec.Command("docker", "compose", "version").Run(); err != nil {
		command = []string{findProgram(t, "docker-compose")}
	}
	env := []string{"COMPOSE_PROFILES=" + profile}
	for name, value := range secrets {
		env = append(env, name+"="+value)
	}
	command = append(command, "--env-file", writeFile(t, "env", ""), "-f", composeFile, "config")
	return startProcess(t, env, command[0], command[1:]...)
}

func TestComposeAcceptsEveryProfile(t *testing.T) {
	t.Parallel()
	for _, profile := range []string{"", "cluster", "mosquitto"} {
		p := startComposeConfig(t, profile, generateComposeSecrets())
		if p.waitForExit() != 0 {
			t.Errorf("docker compose config rejected the profile %q", profile)
		}
	}
}

func TestComposeHasNoDefaultSecrets(t *testing.T) {
	t.Parallel()
	for name := range generateComposeSecrets() {
		secrets := generateComposeSecrets()
		secrets[name] = ""
		p := startComposeConfig(t, "cluster,mosquitto", secrets)
		if p.waitForExit() == 0 || !strings.Contains(p.getOutput(), "docs/docker.md") {
			t.Errorf("docker compose config did not require %s", name)
		}
	}
}

func TestComposePublishesEachPortOnceAndOnLoopback(t *testing.T) {
	t.Parallel()
	usedPorts := map[string]bool{}
	for name, service := range readComposeServices(t) {
		for _, port := range service.Ports {
			parts := strings.Split(port, ":")
			if len(parts) != 3 || parts[0] != "127.0.0.1" || usedPorts[parts[1]] {
				t.Fatalf("service %s publishes %s, expected an unused port on 127.0.0.1", name, port)
			}
			usedPorts[parts[1]] = true
		}
	}
}

func TestComposeProfilesServeCallsAsLocalProcesses(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		profile, port string
		devices       int
	}{{"", "8080", 3}, {"cluster", "8081", 9}, {"mosquitto", "8082", 1}} {
		t.Run(cmp.Or(c.profile, "none"), func(t *testing.T) {
			t.Parallel()
			s := startComposeStack(t, c.profile)
			g := s.newGateway(c.port)
			for i := range c.devices {
				call := fmt.Sprint("/twoway/sim-", i+1)
				waitUntil(t, call+" returns 200", func() bool {
					s.restartExitedServices()
					return g.post(call, `{"method":"get","timeout":"1s"}`).status == http.StatusOK
				})
				large := `"` + strings.Repeat("x", 1_000_000) + `"`
				g.postUntilSent(call, `{"method":"echo","params":`+large+`}`).assertReply(large)
			}
			g.withAPIKey("").post("/twoway/sim-1", `{"method":"get"}`).assertStatus(http.StatusUnauthorized)
			if c.profile == "cluster" {
				g.waitForField("/status", "[nodes.#,devicesOnline]", "[3,9]")
				g.registerDevices("asleep")
				waitingCall := g.postAsync("/twoway/asleep", `{"method":"wake","waitForDevice":true,"timeout":"1m"}`)
				g.waitForField("/devices/asleep", "waiting", "1")
				waitingCall.disconnect()
				g.waitForField("/devices/asleep", "waiting", "0")
			}
		})
	}
}

// A composeStack runs the services of one Compose profile as local processes.
type composeStack struct {
	t         *testing.T
	services  map[string]composeService
	secrets   map[string]string
	addresses map[string]string // the loopback address of each service:port
	processes map[string]*process
}

func startComposeStack(t *testing.T, profile string) *composeStack {
	t.Helper()
	s := &composeStack{t, readComposeServices(t), generateComposeSecrets(), map[string]string{}, map[string]*process{}}
	for name, service := range s.services {
		if strings.Join(service.Profiles, ",") != profile {
			delete(s.services, name)
		}
	}
	if service, ok := s.services["postgres"]; ok {
		s.startPostgres(service.Environment)
		delete(s.services, "postgres")
	}
	for name := range s.services {
		s.startService(name)
	}
	return s
}

// newGateway returns a client of the HTTP API at the published host port.
func (s *composeStack) newGateway(port string) *gateway {
	return &gateway{
		process: &process{t: s.t},
		url:     "http://" + s.getPublishedAddress(port),
		key:     s.secrets["GATEWAY_API_KEY"],
		client:  &http.Client{},
	}
}

// startPostgres replaces the postgres image, whose entry point creates the user and database named in env.
func (s *composeStack) startPostgres(env map[string]string) {
	database := must(url.Parse(pgtest.Start(s.t).URL()))
	s.addresses["postgres:5432"] = database.Host
	s.secrets["POSTGRES_PASSWORD"], _ = database.User.Password()
	actual := s.interpolateVariables(env["POSTGRES_USER"] + ":" + env["POSTGRES_PASSWORD"] + "/" + env["POSTGRES_DB"])
	if expected := database.User.String() + database.Path; actual != expected {
		s.t.Fatalf("the image would create %s, expected %s", actual, expected)
	}
}

func (s *composeStack) startService(name string) {
	service := s.services[name]
	mounts := s.mountVolumes(name)
	translate := func(text string) string {
		return s.interpolateVariables(s.rewriteAddresses(name, mounts.Replace(text)))
	}
	env := []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin"}
	for variable, value := range service.Environment {
		env = append(env, variable+"="+translate(value))
	}
	var args []string
	for _, arg := range service.Command {
		args = append(args, translate(arg))
	}
	if service.Build != "" {
		s.processes[name] = startProcess(s.t, env, gatewayBinary, args...)
	} else {
		s.processes[name] = startProcess(s.t, env, findProgram(s.t, args[0]), args[1:]...)
	}
}

// restartExitedServices restarts each exited service that has a restart policy.
func (s *composeStack) restartExitedServices() {
	for name, p := range s.processes {
		if !p.isRunning() && s.services[name].Restart != "" {
			s.startService(name)
		}
	}
}

// mountVolumes emulates a service's volumes and bind mounts in a temporary directory. It returns a replacer from
// container paths to local paths.
func (s *composeStack) mountVolumes(name string) *strings.Replacer {
	directory := s.t.TempDir()
	var paths []string
	var files [][]string
	for _, volume := range s.services[name].Volumes {
		parts := strings.Split(volume, ":")
		target := parts[1]
		if strings.HasPrefix(volume, "./") {
			files = append(files, parts)
			target = path.Dir(target)
		}
		paths = append(paths, target, directory)
	}
	mounts := strings.NewReplacer(paths...)
	for _, file := range files {
		text := s.rewriteAddresses(name, mounts.Replace(string(must(os.ReadFile(filepath.Join("..", file[0]))))))
		if err := os.WriteFile(mounts.Replace(file[1]), []byte(text), 0o600); err != nil {
			s.t.Fatal(err)
		}
	}
	return mounts
}

var (
	hostPortPattern = regexp.MustCompile(`[\w-]*:\d{4}\b`)
	portLinePattern = regexp.MustCompile(`(?m)^(port|listener) \d+$`) // Redis's and Mosquitto's
	fixedIPPattern  = regexp.MustCompile(`ipv4_address: (\S+)`)       // only the balancer has one
)

// rewriteAddresses replaces the listen and connect addresses in text with loopback addresses. name is the service that
// text configures.
func (s *composeStack) rewriteAddresses(name, text string) string {
	balancerIP := fixedIPPattern.FindSubmatch(must(os.ReadFile(composeFile)))[1]
	text = strings.ReplaceAll(text, string(balancerIP), "127.0.0.1")
	text = hostPortPattern.ReplaceAllStringFunc(text, func(found string) string {
		host, port, _ := strings.Cut(found, ":")
		return s.getLoopbackAddress(cmp.Or(host, name), port)
	})
	text = strings.ReplaceAll(text, "parse-resolv-conf", "nameserver unused "+s.getLoopbackAddress(name, "53"))
	return portLinePattern.ReplaceAllStringFunc(text, func(line string) string {
		setting, port, _ := strings.Cut(line, " ")
		address := s.getLoopbackAddress(name, port)
		if setting == "listener" {
			return formatListenerLine(address) + "user " + must(osuser.Current()).Username
		}
		host, port, _ := net.SplitHostPort(address)
		return "bind " + host + "\nport " + port
	})
}

func (s *composeStack) getLoopbackAddress(service, port string) string {
	key := service + ":" + port
	if s.addresses[key] == "" {
		if _, ok := s.services[service]; !ok {
			s.t.Fatalf("%s is not a service of this profile", key)
		}
		s.addresses[key] = findFreeAddress()
	}
	return s.addresses[key]
}

// getPublishedAddress returns the loopback address that replaces the published host port.
func (s *composeStack) getPublishedAddress(port string) string {
	for name, service := range s.services {
		for _, mapping := range service.Ports {
			if containerPort, ok := strings.CutPrefix(mapping, "127.0.0.1:"+port+":"); ok {
				return s.getLoopbackAddress(name, containerPort)
			}
		}
	}
	s.t.Fatalf("no service publishes port %s", port)
	return ""
}

// interpolateVariables expands ${NAME:?message} and $$ in text.
func (s *composeStack) interpolateVariables(text string) string {
	return os.Expand(text, func(reference string) string {
		if reference == "$" {
			return "$"
		}
		name, _, _ := strings.Cut(reference, ":?")
		return s.secrets[name]
	})
}
