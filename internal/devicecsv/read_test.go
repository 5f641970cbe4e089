package devicecsv

import (
	"encoding/json/v2"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/twoway/twoway/internal/base/apierror"
)

func encodeUTF16(text string, order unicode.Endianness) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func collectChanges(t rapid.TB, in *Import) (changes []change) {
	t.Helper()
	for c, err := range in.Changes {
		if err != nil {
			t.Fatal(err)
		}
		changes = append(changes, c)
	}
	return changes
}

func assertChanges(t *testing.T, file, expected string) {
	t.Helper()
	in, err := Read([]byte(file))
	if err != nil {
		t.Errorf("%q: %v", file, err)
		return
	}
	actual, _ := json.Marshal(collectChanges(t, in), json.OmitZeroStructFields(true), json.Deterministic(true))
	if string(actual) != expected {
		t.Errorf("%q\n got %s\nexpected %s", file, actual, expected)
	}
}

var equivalentFiles = []string{
	"id,token,label.site\n007,t,Köln\nb,,\n",
	"id,token,label.site\r007,t,Köln\rb",
	"\uFEFFDevice ID;Access Token;LABEL.SITE\r\n007;t;Köln\r\nb;;\r\n",
	"DEVICE_ID\taccess-token\tLabel: Site\n007\tt\tKöln\nb\t\t\n",
	"sep=|\nid|token|labels.site\n007|t|Köln\nb\n",
	"Name,,\nExported on,Monday,\n5\" pipes; all\n,,\n\nid,token,label site,,\n007,t,Köln,,\n,,,,\n  \nb,,,,\n\n",
	",id,token,label.site\n,007,t,Köln\n,b\n",
	" id , token ,\u00a0label.site\n 007 , \"t\", Köln\u00a0\nb, , \n",
	"id,token,label.site\n\"=\"\"007\"\"\",t,Köln\nid,token,label.site\nb,'',\n",
	"id,token,notes,label.site\n007,t,\"one,\r\ntwo\",Köln\nb\n",
	encodeUTF16("id\ttoken\tlabel.site\r\n007\tt\tKöln\r\nb\t\t\r\n", unicode.LittleEndian),
	encodeUTF16("id,token,label.site\n007,t,Köln\nb\n", unicode.BigEndian),
}

func TestReadAcceptsEquivalentFormats(t *testing.T) {
	for _, file := range equivalentFiles {
		assertChanges(t, file, `[{"ID":"007","Token":"t","Labels":{"site":"Köln"}},{"ID":"b"}]`)
	}
}

func TestReadPreservesValues(t *testing.T) {
	assertChanges(t, "id,token,name,label.Room No,max in flight\n1E5,1.50,'t Hoekje,-1,2.0\n",
		`[{"ID":"1E5","Token":"1.50","Name":"'t Hoekje","Labels":{"Room No":"-1"},"MaxInFlight":2}]`)
}

func TestReadAcceptsThingsBoardColumns(t *testing.T) {
	assertChanges(t, "NAME,TYPE,IS_GATEWAY,ACCESS_TOKEN,MQTT_CLIENT_ID,MQTT_USER_NAME,MQTT_PASSWORD\n"+
		"Pump 1,default,TRUE,t,,,\nb,default,,,c,u,p\n",
		`[{"ID":"Pump 1","Token":"t","Name":"Pump 1","Gateway":true},`+
			`{"ID":"b","Token":"p","Name":"b","Username":"u","ClientID":"c"}]`)
}

func TestReadIgnoresUnknownColumnsWithoutTokenColumn(t *testing.T) {
	for file, expected := range map[string]string{
		"name,type\npump,default\n":                   "type",
		"Device ID,Name,Location\npump,Pump,Cellar\n": "Location",
		"id,Town,Owner,Model,\npump,a,b,c,d\n":        "Town|Owner|Model|column E",
	} {
		in, err := Read([]byte(file))
		if err != nil {
			t.Fatalf("%q: %v", file, err)
		}
		c := collectChanges(t, in)[0]
		if actual := strings.Join(in.IgnoredColumns, "|"); actual != expected || c.ID != "pump" || !c.NeedsToken {
			t.Errorf("%q gave %+v, and ignored %s", file, c, actual)
		}
	}
}

var invalidFiles = map[string]string{
	"":                                        "empty",
	"id,tokena,t":                             "curl -d",
	"a,t\nb,u\n":                              "no header",
	"Title\nid,token\n,\n":                    "no rows below the header in row 2",
	"id,tokne\na,t\n":                         `column B ("tokne"): the column is not known`,
	"id,Auth Token\na,t\n":                    `column B ("Auth Token"): the column is not known`,
	"id,Pasword\na,t\n":                       "rename it to token",
	"id,API key\na,t\n":                       "rename it to token",
	"id,name,Device ID\na,b,c\n":              `column A ("id") and column C ("Device ID")`,
	"a,t\nid,token\nb,u\n":                    "row 1 looks like a device",
	"id,token\n\n,t\n":                        `row 3, column A ("id"): the id is missing`,
	"id,name\na,Hall, left\n":                 "row 2, column C: the row is longer",
	"id,token,x\na,,\"\n\n\"\n1.23E+15\n":     `row 3, column A ("id"): "1.23E+15" is a long number`,
	"sep=;\nid;token\na;8,6E+14\n":            `row 2, column B ("token"): "8,6E+14"`,
	"id,token\na,#N/A\n":                      "row 2, column B (\"token\"): #N/A is a formula's error",
	"id,token,maxInFlight\na,t,2\nTotal,,2\n": `row 3: "Total" looks like the end of the table`,
	"```csv\nid,token\na,t\n```\n":            "row 4: \"```\" looks like the end",
	"id,gateway\na,maybe\n":                   "true or false",
	"id;maxInFlight\na;1.000\n":               "whole number",
	"id,token,mqtt password\na,t,p\n":         "row 2, column C",
	"id,token,x\na,t,\"open\nb,u,\n":          "row 2, column C: the cell's opening quote",
	"id,name\na,5\" pipe\n":                   "row 2, column B: a cell that holds a quote",
	"id,name\na,b\nc,K\xf6ln\n": `row 3, column B: these bytes are not valid text; ` +
		`in the spreadsheet, save the file as "CSV UTF-8"`,
	"\uFEFFid,name\nc,K\xf6ln\n":             "row 2, column B: these bytes",
	"id,Gr\xf6\xdfe\na,b\n":                  "row 1, column B: these bytes",
	"i\x00d\x00\n\x00a\x00":                  "row 1, column A: these bytes",
	"PK\x03\x04\x14\x00\xff":                 "row 1, column A: these bytes",
	"\xff\xfei\x00d\x00\n\x00\x00\xd8\n\x00": "row 2, column A: these bytes",
}

func TestReadErrorNamesCause(t *testing.T) {
	for file, expected := range invalidFiles {
		if _, err := Read([]byte(file)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v, expected %s", file, err, expected)
		}
	}
	_, err := Read([]byte("id\n" + strings.Repeat(",", maxLineLength+1)))
	if err == nil || !strings.Contains(err.Error(), "longer than") {
		t.Errorf("a row above maxLineLength gave %v", err)
	}
}

func TestReadAcceptsDeviceNamedLikeFooter(t *testing.T) {
	for _, file := range []string{"id\ntotal\n", "id\ntotal\na\n", "id,token\na,t\ntotal,u\n", "id,uuid\na,1\ntotal,2\n"} {
		if _, err := Read([]byte(file)); err != nil {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func TestFormatColumnName(t *testing.T) {
	for column, expected := range map[int]string{0: "A", 25: "Z", 26: "AA", 701: "ZZ", 702: "AAA"} {
		if actual := formatColumnName(column); actual != expected {
			t.Errorf("column %d is %s, expected %s", column, actual, expected)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, file := range equivalentFiles {
		f.Add(file)
	}
	for file := range invalidFiles {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		in, err := Read([]byte(file))
		if err != nil {
			if apierror.AsError(err).Code != apierror.InvalidRequest {
				t.Fatalf("%v is not an InvalidRequest error", err)
			}
			return
		}
		previous := in.header.number
		for c, err := range in.parseRows {
			if err != nil || c.ID == "" || c.number <= previous || (c.Token != nil && *c.Token == "") {
				t.Fatalf("the row after row %d gave %+v and %v", previous, c, err)
			}
			previous = c.number
		}
	})
}
