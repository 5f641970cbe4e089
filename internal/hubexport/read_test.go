package hubexport

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/registry"
)

const (
	maxNesting = 256
	keys       = `"authentication":{"symmetricKey":{"primaryKey":"AAAA","secondaryKey":"BBBB"}}`
	// fullLine has every member of a current export, with the values of a device that uses none of them.
	fullLine = `{"id":"pump","eTag":"MA==","status":"enabled","statusReason":null,"authentication":{"symmetricKey":` +
		`{"primaryKey":"AAAA","secondaryKey":"BBBB"},"x509Thumbprint":{"primaryThumbprint":null,` +
		`"secondaryThumbprint":null},"type":"sas"},"twinETag":"AAAAAAAAAAE=","tags":{"site":"berlin"},"properties":` +
		`{"desired":{"$metadata":{"$lastUpdated":"2026-01-01T00:00:00Z"},"$version":1},"reported":{"$metadata":` +
		`{"$lastUpdated":"2026-01-01T00:00:00Z"},"$version":1}},"capabilities":{"iotEdge":false},"deviceScope":"",` +
		`"parentScopes":[]}`
)

// describeChanges returns a line such as "pump disabled=false keys=[AAAA] site=berlin" for each change.
func describeChanges(t *testing.T, in *Import) string {
	var lines []string
	for change, err := range in.Changes {
		if err != nil {
			t.Fatalf("Read has accepted the file, but Changes fails: %v", err)
		}
		fields := []string{change.ID}
		if change.Disabled != nil {
			fields = append(fields, fmt.Sprint("disabled=", *change.Disabled))
		}
		if change.SASKeys != nil {
			fields = append(fields, fmt.Sprint("keys=", *change.SASKeys))
		}
		for _, name := range slices.Sorted(maps.Keys(change.Labels)) {
			fields = append(fields, name+"="+*change.Labels[name])
		}
		lines = append(lines, strings.Join(fields, " "))
	}
	return strings.Join(lines, "\n")
}

var readCases = []struct {
	name, text, expected string
	warnings             []string // a substring of each
}{
	{"current", fullLine, "pump disabled=false keys=[AAAA BBBB] site=berlin", nil},
	{"older", `{"id":"a","eTag":"MA==","status":"Disabled",` + keys + "}\r\n", "a disabled=true keys=[AAAA BBBB]", nil},
	{"array in other letter case", `[{"Id":"a","Authentication":{"SymmetricKey":{"SecondaryKey":"BBBB"}}}]`,
		"a keys=[BBBB]", nil},
	{"without keys",
		`{"id":"a","authentication":null}{"id":"b","authentication":{"symmetricKey":{"primaryKey":null},"type":"sas"}}`,
		"a\nb", []string{`includes keys is imported: "a", "b".`}},
	{"module before its device", `{"id":"a","moduleId":"m","status":"disabled",` + keys + "}\n" + fullLine,
		"pump disabled=false keys=[AAAA BBBB] site=berlin", []string{`has none: "a/m".`}},
	{"certificates",
		`{"id":"a","authentication":{"x509Thumbprint":{"primaryThumbprint":"AB12"}}}` +
			`{"id":"b","authentication":{"type":"certificateAuthority","symmetricKey":{"primaryKey":"AAAA"}}}` +
			`{"id":"c","authentication":{"type":"none"}}`,
		"a keys=[]\nb keys=[]\nc keys=[]", []string{"Thumbprints", `its issuer: "b"`, `cannot log in: "c"`}},
	{"tags",
		`{"id":"a",` + keys + `,"tags":{"$etag":"1","at":{"hall":{"row":1.50},"none":{}},"on":false,"x":null,` +
			`"list":[1, "b"],"u\u0308":"o\u0308"}}`,
		`a keys=[AAAA BBBB] at.hall.row=1.50 list=[1,"b"] on=false ü=ö`, nil},
	{"tags that are no labels",
		`{"id":"a",` + keys + `,"tags":{"a:b":{"c":1},"text":"1\n2","long":"` + strings.Repeat("x", 257) +
			`","p.q":1,"p":{"q":2}}}`,
		"a keys=[AAAA BBBB] p.q=1", []string{`"a: a:b", "a: text", "a: long".`, `same label: "a: p.q".`}},
	{"ignored members",
		`{"id":"a",` + keys + `,"statusReason":"stolen","properties":{"desired":{"on":false}},` +
			`"capabilities":{"iotEdge":true},"parentScopes":["s"]}`,
		"a keys=[AAAA BBBB]", []string{"statusReason", "properties", "capabilities", "parentScopes"}},
}

func TestExportIsConvertedAndEveryOmissionIsReported(t *testing.T) {
	for _, c := range readCases {
		t.Run(c.name, func(t *testing.T) {
			in, err := Read([]byte(c.text), maxNesting)
			if err != nil || !IsExport([]byte(c.text), maxNesting) {
				t.Fatalf("the file is not recognized: %v", err)
			}
			if actual := describeChanges(t, in); actual != c.expected {
				t.Errorf("the changes are %q, expected %q", actual, c.expected)
			}
			if !slices.EqualFunc(in.Warnings, c.warnings, strings.Contains) {
				t.Errorf("the warnings are %q, expected %q", in.Warnings, c.warnings)
			}
		})
	}
}

func TestOtherFormatsAreNotExports(t *testing.T) {
	for _, text := range []string{
		"", "id,status\na,enabled\n", `{"id":"a","tags":{}}`, `[{"id":"a","status":"online"}]`, `{"id":"a"}` + fullLine,
	} {
		if IsExport([]byte(text), maxNesting) {
			t.Errorf("%#q is taken for an export", text)
		}
	}
}

func TestInvalidExportIsRejectedWithItsLine(t *testing.T) {
	for line, expected := range map[string]string{
		`{"id":"a","status":"paused"}`:                       `line 2: status must be "enabled" or "disabled"`,
		`{"status":"enabled"}`:                               "line 2: id is required",
		`{"id":"a","authentication":{"type":"psk"}}`:         "line 2: authentication: type must be sas",
		`{"id":"a","tags":[1]}`:                              "line 2: tags: must be an object",
		`{"id":"a","importMode":"deleteIfMatchETag"}`:        "line 2: importMode",
		`{"id":"a","authentication":{"symmetricKey":"AAAA"}`: "line 2: authentication: symmetricKey must be an object",
		`{"id":"a","authentication":{"symmetricKey":{"AAAA`:  "line 2, column 50: the JSON ends too early",
	} {
		_, err := Read([]byte(fullLine+"\n"+line), maxNesting)
		if err == nil || !strings.HasPrefix(err.Error(), expected) || strings.Contains(err.Error(), "AAAA") {
			t.Errorf("the error for %#q is %v, expected %q and no key", line, err, expected)
		}
	}
}

func TestRegistryErrorNamesTheLineAfterModules(t *testing.T) {
	in, err := Read([]byte(fullLine+"\n\n"+`{"id":"pump","moduleId":"m"}`+"\n"+`{"id":"a#"}`+"\n"+fullLine), maxNesting)
	if err != nil {
		t.Fatal(err)
	}
	actual := in.AddErrorPosition(&registry.ChangeError{Index: 1, ID: "a#", Reason: "invalid"}).Error()
	if expected := `line 4, device "a#": invalid; nothing was changed`; actual != expected {
		t.Errorf("the error is %q, expected %q", actual, expected)
	}
}

func TestWarningsAndLabelsAreBounded(t *testing.T) {
	var members []string
	for i := range 100 {
		members = append(members, fmt.Sprintf(`"n%d":1`, i))
	}
	list := strings.Join(members, ",")
	in, err := Read([]byte(`{"id":"a",`+keys+`,"tags":{`+list+`},`+list+`}`), maxNesting)
	if err != nil {
		t.Fatal(err)
	}
	if labelCount := strings.Count(describeChanges(t, in), "=1"); labelCount != registry.MaxLabels {
		t.Errorf("the device has %d labels, expected %d", labelCount, registry.MaxLabels)
	}
	text := strings.Join(in.Warnings, "\n")
	if len(in.Warnings) != maxWarnings+2 || !strings.Contains(text, `"a: n73" and 26 more.`) {
		t.Errorf("the warnings are:\n%s", text)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range readCases {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		IsExport(text, maxNesting)
		in, err := Read(text, maxNesting)
		if err != nil {
			return
		}
		for change, err := range in.Changes {
			if err != nil || change.ID == "" || len(change.Labels) > registry.MaxLabels {
				t.Fatalf("the change is %+v (%v)", change, err)
			}
			for name, value := range change.Labels {
				if err := registry.CheckLabel(name, *value); err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}
