package console

import (
	"slices"
	"strings"
	"unicode"

	"example.com/amends/client"
	"example.com/amends/internal/core/resource"
)

// resourceLooksMax bounds the names that are tried for one that was typed.
const resourceLooksMax = 200

// A resourceFinder finds a resource by its name as people type it: with spaces
// around its parts, or with a "/" or "%" in an id, which the true name has escaped.
type resourceFinder struct {
	v       *pageRequest
	looks   int
	nearest string // the longest name that exists, of those that were tried
	err     error
}

// find returns the true name, or if there is none the nearest above it.
func (f *resourceFinder) find(typed string) (name string, found bool) {
	if name = strings.TrimRight(typed, "/"); name == "" || f.exists(name) {
		return name, true
	}
	if len(typed) <= resource.BytesMax {
		if name, found = f.below("", strings.Split(typed, "/")); found {
			return name, true
		}
	}
	return f.nearest, false
}

// below tries the first one or more of some parts as the next segment under a name that exists.
func (f *resourceFinder) below(name string, parts []string) (string, bool) {
	if len(parts) == 0 {
		return name, true
	}
	for n := 1; n <= len(parts) && f.looks < resourceLooksMax; n++ {
		text := strings.Join(parts[:n], "/")
		trimmed := strings.TrimSpace(text)
		spellings := []string{resource.Escape(text), resource.Escape(trimmed)}
		if n == 1 { // it may be escaped already
			spellings = []string{text, spellings[0], trimmed, spellings[1]}
		}
		for i, segment := range spellings {
			next := strings.TrimPrefix(name+"/"+segment, "/")
			if segment == "" || slices.Contains(spellings[:i], segment) || !f.exists(next) {
				continue
			}
			if whole, found := f.below(next, parts[n:]); found {
				return whole, true
			}
		}
	}
	if strings.TrimSpace(parts[0]) == "" { // a stray slash
		return f.below(name, parts[1:])
	}
	return "", false
}

// exists reports whether a name has a history, or names below it.
func (f *resourceFinder) exists(name string) (yes bool) {
	if f.looks++; f.looks > resourceLooksMax || f.err != nil || len(name) > resource.BytesMax || strings.ContainsFunc(name, unicode.IsControl) {
		return false
	}
	var below *client.ResourcesReply
	if below, f.err = call[client.ResourcesReply](f.v, "resources", client.ResourcesRequest{Under: name, Limit: 1}); f.err != nil {
		return false
	}
	if yes = len(below.Resources) > 0; !yes {
		var history *client.HistoryReply
		history, f.err = call[client.HistoryReply](f.v, "changes", client.HistoryRequest{Resource: name, Limit: 1})
		yes = f.err == nil && len(history.Rows) > 0
	}
	if yes && len(name) > len(f.nearest) {
		f.nearest = name
	}
	return yes
}
