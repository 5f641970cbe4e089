package endpoint

import "testing"

func TestMostSpecificPatternSelectsTheHandler(t *testing.T) {
	byID := map[string]*Endpoint{}
	for name, methods := range map[string][]string{
		"a-any":    {"*"},
		"b-check":  {"check*", "checkPin*"},
		"c-exact":  {"checkPin"},
		"d-exact":  {"checkPin", "open"},
		"e-suffix": {"*Token", "*Certificate"},
	} {
		byID[name] = &Endpoint{ID: name, Kind: Handler, Name: name, Methods: methods}
	}
	r := &Registry{}
	r.publish(byID)
	for method, expected := range map[string]string{
		"checkPin": "c-exact", "checkPin2": "b-check", "open": "d-exact", "close": "a-any",
		"checkToken": "b-check", "checkCertificate": "e-suffix",
	} {
		if actual := r.FindHandler(method).Name; actual != expected {
			t.Errorf("the handler of %s is %s, expected %s", method, actual, expected)
		}
	}
	delete(byID, "a-any")
	r.publish(byID)
	if handler := r.FindHandler("close"); handler != nil {
		t.Errorf("the handler of close is %s, expected none", handler.Name)
	}
}
