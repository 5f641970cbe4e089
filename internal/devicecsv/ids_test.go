package devicecsv

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/twoway/twoway/internal/registry"
)

var idFiles = []string{
	"a\nb",
	"\uFEFF a \r\n\r\nb\r\n",
	"a\rb\r",
	encodeUTF16("a\r\nb\r\n", unicode.LittleEndian),
	"a;;\n;;\n\"b\";;\n",
	"id\na\nid\nb\n",
	"Pumps\n\nDevice ID\na\nb\n",
	"sep=;\nname;Device\nNorth;a\nSouth, old;b\n",
	"name\ttype\na\tpump\nb\tpump\n",
	"device,state,delivery\na,failed,sent\nb,skipped,not_sent\n",
}

func TestReadIDsAcceptsListsAndTables(t *testing.T) {
	for _, file := range idFiles {
		if ids, err := ReadIDs([]byte(file)); err != nil || !slices.Equal(ids, []string{"a", "b"}) {
			t.Errorf("%q was read as %q (%v), expected a and b", file, ids, err)
		}
	}
}

func TestReadIDsRejectsAmbiguousFiles(t *testing.T) {
	for file, expected := range map[string]string{
		" \n":                  "the file is empty",
		"id\n":                 "no device ids",
		"a,b":                  "row 1: there are more cells",
		"a\nb,c\n":             "row 2: there are more cells",
		"a\ndevice\nb\n":       "row 1 looks like a device",
		"id,device\na,b\n":     "both hold the id",
		"name,id\nx,a\ny\n":    "row 3: id is missing",
		"a\n# the old ones\n":  "row 2: id may not contain",
		"a\n8.61234E+14\n":     "row 2: \"8.61234E+14\" is a long number",
		"a\nK\xfcche\n":        "row 2, column A: these bytes are not valid text",
		"id\na\n\"THE EXPORT ": "row 3, column A: the cell's opening quote",
	} {
		if ids, err := ReadIDs([]byte(file)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q was read as %q (%v), expected an error with %q", file, ids, err, expected)
		}
	}
}

func FuzzReadIDs(f *testing.F) {
	for _, file := range append(idFiles, "'=1+1\n'-2\n\"a;b\"\n") {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		ids, err := ReadIDs(file)
		if err != nil {
			return
		}
		var export bytes.Buffer
		writer := NewRowWriter(&export, []string{"device", "label.a", "label.b"})
		for _, id := range ids {
			if err := registry.CheckID(id); err != nil {
				t.Fatalf("%q: %v", id, err)
			}
			writer.WriteRow([]string{id, "", ""})
		}
		writer.End(nil)
		if reread, err := ReadIDs(export.Bytes()); err != nil || !slices.Equal(reread, ids) {
			t.Fatalf("the export of %q was read as %q (%v)", ids, reread, err)
		}
	})
}
