package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	markdownLink       = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`) // excludes URLs, which contain a colon
	markdownHeading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	nonAnchorCharacter = regexp.MustCompile(`[^\w\- ]`)
)

func listAnchors(page []byte) (anchors []string) {
	for _, heading := range markdownHeading.FindAllStringSubmatch(string(page), -1) {
		anchors = append(anchors,
			strings.ReplaceAll(nonAnchorCharacter.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestDocumentationLinksResolve(t *testing.T) {
	t.Parallel()
	checked := 0
	for _, page := range append(must(filepath.Glob("../docs/*.md")), "../README.md") {
		for _, link := range markdownLink.FindAllStringSubmatch(string(must(os.ReadFile(page))), -1) {
			checked++
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(listAnchors(must(os.ReadFile(target))), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
	if checked == 0 {
		t.Error("found no links")
	}
}
