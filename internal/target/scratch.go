package target

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// A Scratch is a Store with changes that the ledger has not been told of.
type Scratch struct {
	Store
	Bytes   int // of the changes so far
	changed map[string][]byte
}

// Apply makes the changes visible through s.
func (s *Scratch) Apply(changes []Change) {
	if s.changed == nil {
		s.changed = map[string][]byte{}
	}
	for _, c := range changes {
		s.changed[c.Resource] = c.After
		s.Bytes += len(c.Resource) + len(c.Before) + len(c.After)
	}
}

// Get implements Store.
func (s *Scratch) Get(resource string) ([]byte, error) {
	if value, ok := s.changed[resource]; ok {
		return value, nil
	}
	return s.Store.Get(resource)
}

// Scan implements Store.
func (s *Scratch) Scan(ctx context.Context, parent string, visit func(resource string, value []byte) error) error {
	own := slices.DeleteFunc(slices.Sorted(maps.Keys(s.changed)), func(name string) bool {
		return s.changed[name] == nil || !strings.HasPrefix(name, parent+"/")
	})
	visitOwn := func(before func(string) bool) (err error) {
		for ; err == nil && len(own) > 0 && before(own[0]); own = own[1:] {
			err = visit(own[0], s.changed[own[0]])
		}
		return err
	}
	err := s.Store.Scan(ctx, parent, func(name string, value []byte) error {
		if err := visitOwn(func(next string) bool { return next <= name }); err != nil {
			return err
		}
		if _, changed := s.changed[name]; changed {
			return nil
		}
		return visit(name, value)
	})
	if err != nil {
		return err
	}
	return visitOwn(func(string) bool { return true })
}
