package config

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/twoway/twoway/internal/base/setting"
)

func loadYAML(t *testing.T, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "gateway.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, _, err := Load(Sources{File: path})
	return c, err
}

// encodeVariants returns text with different line endings and encodings.
func encodeVariants(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	return map[string]string{
		"LF": text, "CRLF": crlf, "BOM": "\uFEFF" + crlf, "UTF-16LE": little, "UTF-16BE": big,
		"no last newline": strings.TrimSuffix(text, "\n"),
	}
}

const validFile = `# The hall's gateway
---
node: Küche # its name
data: "007"
http: 127.0.0.1:9000

mqtt:
  # for small boards
  maxMessage: 64KiB
  ackTimeout:
limits: {device: 2, deviceRate: 0.5}
`

func TestFileLoadsInEveryEncoding(t *testing.T) {
	expected := Default()
	expected.Node = "Küche"
	expected.Data = "007"
	expected.HTTP.Addr = "127.0.0.1:9000"
	expected.MQTT.Addr = DefaultMQTT
	expected.MQTT.MaxMessage = 64 << 10
	expected.Limits.Device = 2
	expected.Limits.DeviceRate = 0.5
	for variant, text := range encodeVariants(validFile) {
		if actual, err := loadYAML(t, text); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: got %+v (%v)", variant, actual, err)
		}
	}
}

func TestEmptyFileKeepsDefaults(t *testing.T) {
	expected := Default()
	expected.MQTT.Addr = DefaultMQTT
	for _, emptyFile := range []string{
		"", "\n\n", "# limits:\n#   device: 2\n", "---\n", "---\n# nothing\n...\n", "{}\n",
		"limits:\n  # device: 2\nhttp:\nprofiles:\nroutes:\n", "%YAML 1.2\n---\n",
	} {
		for variant, text := range encodeVariants(emptyFile) {
			if actual, err := loadYAML(t, text); err != nil || !reflect.DeepEqual(actual, expected) {
				t.Errorf("%q, %s: got %+v (%v)", emptyFile, variant, actual, err)
			}
		}
	}
}

var invalidFiles = []struct{ text, line, substring string }{
	{"# one\n# two\nlimit:\n  device: 2\n", "3", `"limits"`},
	{"limits: # one\n\n  # three\n  devise: 2\n", "4", `"limits.device"`},
	{"limits:\n  device: 0\n", "2", "minimum of 1"},
	{"limits:\n  device: many\n", "2", "whole number"},
	{"limits:\n  device: [1]\n", "2", "one plain value"},
	{"node: a\nlimits: 4\n", "2", "name: value"},
	{"limits:\n  bytes: 1,5MiB\n", "2", "size"},
	{"calls:\n  timeout: 30\n", "2", "unit"},
	{"calls:\n  timeout: 1h\n", "2", "calls.maxTimeout"},
	{"log:\n  level: verbose\n", "2", "debug, info"},
	{"node: a\nhttp: 8080\n", "2", "host and port"},
	{"node: a\nnode: b\n", "2", "node"},
	{"limits:\n\tdevice: 2\n", "2", "tab"},
	{"limits:\n  device: 2\n\tglobal: 3\n", "3", "tab"},
	{"node: a\ndata: \"open\n", "2", "quote"},
	{"limits:\n  device: &n 2\n  global: *n\n", "2", "anchor"},
	{"node: a\nlimits: &shared\n  device: 2\n", "2", "anchor"},
	{"limits:\n  <<: {device: 2}\n", "2", "<<"},
	{"node: a\n---\nnode: b\n", "3", "one YAML document"},
	{"---\n---\nnode: b\n---\nnode: c\n", "2", "one YAML document"},
	{"- node: a\n", "1", "name: value"},
	{"node: a\nbroker:\n  qos: 1\n", "3", "broker.url"},
	{"node: a\ndata:\u00a0b\nhttp: 127.0.0.1:80\n", "2", "U+00A0"},
	{"# a\u00a0comment\nlimits:\n\u00a0\u00a0device: 2\n", "3", "U+00A0"},
	{"node: a\n\n\u00a0\ndata: b\n", "3", "U+00A0"},
	{"node: a\ndata: b\u00a0\n", "2", "U+00A0"},
	{"node: a\ndata: b\u00a0# a comment\n", "2", "U+00A0"},
	{"node: a\ndata: \"b\"\u00a0\n", "2", "U+00A0"},
	{"limits:\n  device: \u202f2\n", "2", "U+202F"},
	{"limits: {device:\u30002}\n", "1", "U+3000"},
	{"routes:\n  -\u00a0match: a\n", "2", "U+00A0"},
	{"node: a\ndata\u200b: b\n", "2", "U+200B"},
	{"node: a\n\ufeffdata: b\n", "2", "U+FEFF"},
	{"node: a\ndata: \u202aC:\\data\n", "2", "U+202A"},
}

func TestFileKeepsInvisibleCharactersInsideText(t *testing.T) {
	for text, expected := range map[string]string{
		"node: a\u200cb # \u00a0\n": "a\u200cb",
		"node: '\u00a0a'\n":         "\u00a0a",
		"node: |-\n  a \u00a0b\n":   "a \u00a0b",
	} {
		if actual, err := loadYAML(t, text); err != nil || actual.Node != expected {
			t.Errorf("%q: got %+v (%v), expected node %q", text, actual, err, expected)
		}
	}
}

func TestFileErrorNamesPathAndLine(t *testing.T) {
	for _, invalid := range invalidFiles {
		for variant, text := range encodeVariants(invalid.text) {
			_, err := loadYAML(t, text)
			if err == nil {
				t.Errorf("%q, %s: the file was accepted", invalid.text, variant)
				continue
			}
			_, detail, _ := strings.Cut(err.Error(), "gateway.yaml:"+invalid.line+": ")
			if !strings.Contains(detail, invalid.substring) {
				t.Errorf("%q, %s: got %v, expected line %s and %s", invalid.text, variant, err, invalid.line, invalid.substring)
			}
		}
	}
}

func FuzzFileErrorNamesPath(f *testing.F) {
	for _, text := range encodeVariants(validFile) {
		f.Add([]byte(text))
	}
	for _, invalid := range invalidFiles {
		f.Add([]byte(invalid.text))
	}
	f.Add([]byte("node: |\n  a\n? data\n: !!str b\n"))
	f.Add([]byte("profiles:\n  p:\n    request: {topic: 'p/{device}/c', body: '{params}'}\n" +
		"    reply: {topic: ['p/{device}/r'], id: a.b}\nroutes:\n  - {match: '*', profile: p}\n"))
	named := regexp.MustCompile(`^gateway\.yaml(:\d+)?: `)
	defaults := Default()
	f.Fuzz(func(t *testing.T, text []byte) {
		c := new(*defaults)
		if bytes.Contains(text, []byte("profiles")) { // building a profile set dominates the run time
			c = Default()
		}
		l := &loader{Config: c, fields: setting.NewFieldSet(c), origins: map[string]string{}}
		if err := l.loadText(yamlFile{"gateway.yaml"}, text); err != nil && !named.MatchString(err.Error()) {
			t.Fatalf("the error names no file: %v", err)
		}
	})
}
