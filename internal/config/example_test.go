package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/base/setting"
)

func TestExampleFileListsAllDefaults(t *testing.T) {
	const path = "../../configs/gateway.yaml"
	example, _, err := Load(Sources{File: path})
	if err != nil {
		t.Fatal(err)
	}
	defaults, _, _ := Load(Sources{})
	if !reflect.DeepEqual(example, defaults) {
		t.Errorf("the example gives\n%+v\nand the defaults are\n%+v", example, defaults)
	}
	text, _ := os.ReadFile(path)
	for _, name := range setting.NewFieldSet(defaults).Names() {
		pattern := `(?m)^(# )?` + strings.ReplaceAll(name, ".", `:.*\n(  .*\n)*?  +(# )?`) + `:`
		if !regexp.MustCompile(pattern).Match(text) {
			t.Errorf("the example does not list %s", name)
		}
	}
}
