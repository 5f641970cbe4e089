package hubexport

import (
	"fmt"
	"strings"
)

const (
	maxExamples = 10
	// maxWarnings bounds the warnings that name a member. Further members share otherMembersWarning.
	maxWarnings = 30

	moduleWarning       = "These modules were skipped, because the gateway has none"
	otherMembersWarning = "Further members of these devices were not imported"
)

// A warningSet counts the occurrences of each warning. A nil set ignores them.
type warningSet struct {
	ordered []*warningCount
	byText  map[string]*warningCount
}

type warningCount struct {
	text     string
	count    int
	examples []string
}

// addWarning counts an occurrence of text for subject, which names a device or a part of one.
func (s *warningSet) addWarning(text, subject string) {
	if s == nil {
		return
	}
	if s.byText == nil {
		s.byText = map[string]*warningCount{}
	}
	w := s.byText[text]
	if w == nil {
		w = &warningCount{text: text}
		s.byText[text] = w
		s.ordered = append(s.ordered, w)
	}
	w.count++
	if len(w.examples) < maxExamples {
		w.examples = append(w.examples, fmt.Sprintf("%.200q", subject))
	}
}

func (s *warningSet) addIgnoredMember(name, deviceID string) {
	if s == nil {
		return
	}
	text := fmt.Sprintf("The member %.80q of these devices was not imported", name)
	if s.byText[text] == nil && len(s.ordered) >= maxWarnings {
		text = otherMembersWarning
	}
	s.addWarning(text, deviceID)
}

// formatWarnings returns one sentence for each warning, in order of first occurrence.
func (s *warningSet) formatWarnings() (sentences []string) {
	for _, w := range s.ordered {
		subjects := strings.Join(w.examples, ", ")
		if omittedCount := w.count - len(w.examples); omittedCount > 0 {
			subjects += fmt.Sprintf(" and %d more", omittedCount)
		}
		sentences = append(sentences, w.text+": "+subjects+".")
	}
	return sentences
}
