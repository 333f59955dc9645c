package console

import (
	"net/url"
	"strings"

	"example.com/amends/client"
)

const resourceRows = 100

type resourcePage struct {
	Name         string
	Missing      bool // nothing has the name that was typed, and Name is the nearest above it
	Trail, Below []place
	NextBelow    string
	Changes      []change
	Next         string
}

// A place is a resource, or a name that has resources below it, with its last segment as the Label.
type place struct{ Name, Label string }

type change struct {
	client.HistoryRow
	Diff difference
}

func showResource(v *pageRequest) error {
	typed, finder := v.Param("name"), resourceFinder{v: v}
	name, found := finder.find(typed)
	if finder.err != nil {
		return finder.err
	}
	if found && name != strings.TrimRight(typed, "/") {
		return v.redirect(address("/resources", url.Values{"name": {name}}))
	}
	p := resourcePage{Name: name, Missing: !found}
	if found {
		if err := p.fill(v); err != nil {
			return err
		}
	}
	return v.show(page{Title: "Resources", Tab: "resources", template: "resources", Data: p})
}

func (p *resourcePage) fill(v *pageRequest) error {
	below, err := call[client.ResourcesReply](v, "resources", client.ResourcesRequest{Under: p.Name, After: v.Param("from"), Limit: resourceRows})
	if err != nil {
		return err
	}
	for _, name := range below.Resources {
		p.Below = append(p.Below, place{name, strings.TrimPrefix(name, p.Name+"/")})
	}
	if p.NextBelow = below.Next; p.Name == "" {
		return nil
	}
	return p.addHistory(v)
}

func (p *resourcePage) addHistory(v *pageRequest) error {
	segments := strings.Split(p.Name, "/")
	for i, segment := range segments {
		p.Trail = append(p.Trail, place{strings.Join(segments[:i+1], "/"), segment})
	}
	history, err := call[client.HistoryReply](v, "changes", client.HistoryRequest{Resource: p.Name, After: v.Param("after"), Limit: listRows})
	if err != nil {
		return err
	}
	for _, row := range history.Rows {
		p.Changes = append(p.Changes, change{row, compare("", row.From, row.To)})
	}
	p.Next = history.Next
	return nil
}
