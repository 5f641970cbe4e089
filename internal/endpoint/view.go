package endpoint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twoway/twoway/internal/auth"
)

// A view is an immutable index of all endpoints.
type view struct {
	byID   map[string]*Endpoint
	byKind map[Kind][]*Endpoint // in order of name

	handlersByMethod map[string]*Endpoint // for the patterns without *
	wildcardRoutes   []route              // in order of precedence
}

type route struct {
	pattern string
	handler *Endpoint
}

func (r route) countLiteralBytes() int { return len(r.pattern) - strings.Count(r.pattern, "*") }

func newView(byID map[string]*Endpoint) *view {
	v := &view{byID: byID, byKind: map[Kind][]*Endpoint{}, handlersByMethod: map[string]*Endpoint{}}
	for _, e := range byID {
		v.byKind[e.Kind] = append(v.byKind[e.Kind], e)
	}
	for _, endpoints := range v.byKind {
		slices.SortFunc(endpoints, func(a, b *Endpoint) int { return strings.Compare(a.Name, b.Name) })
	}
	for _, handler := range v.byKind[Handler] {
		for _, pattern := range handler.Methods {
			if strings.Contains(pattern, "*") {
				v.wildcardRoutes = append(v.wildcardRoutes, route{pattern, handler})
			} else if v.handlersByMethod[pattern] == nil {
				v.handlersByMethod[pattern] = handler
			}
		}
	}
	slices.SortStableFunc(v.wildcardRoutes, func(a, b route) int {
		return cmp.Compare(b.countLiteralBytes(), a.countLiteralBytes())
	})
	return v
}

// List returns the endpoints of kind in order of name. The caller must not modify the slice.
func (r *Registry) List(kind Kind) []*Endpoint { return r.view.Load().byKind[kind] }

// FindByID returns the endpoint with id, or nil.
func (r *Registry) FindByID(id string) *Endpoint { return r.view.Load().byID[id] }

// FindByName returns the endpoint of kind with name, or nil.
func (r *Registry) FindByName(kind Kind, name string) *Endpoint {
	endpoints := r.List(kind)
	index, isFound := slices.BinarySearchFunc(endpoints, name, func(e *Endpoint, name string) int {
		return strings.Compare(e.Name, name)
	})
	if !isFound {
		return nil
	}
	return endpoints[index]
}

// FindHandler returns the handler of method, or nil. A pattern without * takes precedence, then the pattern with the
// most bytes other than *, and then the handler whose name sorts first.
func (r *Registry) FindHandler(method string) *Endpoint {
	v := r.view.Load()
	if handler := v.handlersByMethod[method]; handler != nil {
		return handler
	}
	for _, route := range v.wildcardRoutes {
		if auth.MatchPattern(route.pattern, method) {
			return route.handler
		}
	}
	return nil
}
