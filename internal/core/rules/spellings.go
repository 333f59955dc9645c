package rules

import (
	"strings"

	"example.com/amends/internal/core/authority"
)

// A stored row's key may have sealed text where the key that the rules ask for has none.

// requesterHolder begins the holder of a budget that is per requester.
const requesterHolder = "requester:"

// SplitHolder takes a budget's holder apart: the digests of its key, if it has one, and the requester's name, if it is one's.
func SplitHolder(holder string) (key, between, requester string) {
	if strings.HasPrefix(holder, authority.KeyedHolder) {
		key = holder[:strings.IndexByte(holder, ' ')+1]
	}
	if requester, ok := strings.CutPrefix(holder[len(key):], requesterHolder); ok {
		return key, requesterHolder, requester
	}
	return key, holder[len(key):], ""
}

// RecordKey returns the key of a record's row.
func RecordKey(name string) string { return RecordPrefix + name }

// RequesterKey returns that of a row which is there once any session has acted for a requester.
func RequesterKey(name string) string { return requesterPrefix + name }

// HasRow reports whether there is a row under a key.
func (s *State) HasRow(key string) bool {
	return s.rows.Get(key, func() any { return new(liveMark) }) != nil
}

// NoteRow makes HasRow true of a sealed key until the views have stored that row. The writer's own rows are under keys in the clear.
func (s *State) NoteRow(key string) { s.rows.Put(key, &liveMark{}) }

// A Speller knows how text is sealed.
type Speller interface {
	// Names, Resources and BudgetKeys return the sealed forms that a name may be stored in.
	Names(name string) []string
	Resources(name string) []string
	BudgetKeys(key string) []string
	// Index returns what stands in a row's key for a sealed idempotency key, or in an intent for a step's sealed key or name.
	Index(intent, text string) string
}

// OtherKeys returns the keys under which a row may be stored, if it is not under its own.
func OtherKeys(key string, sp Speller) (keys []string) {
	prefix := key[:strings.IndexByte(key, '/')+1]
	add := func(before string, spellings []string, after string) {
		for _, spelt := range spellings {
			keys = append(keys, prefix+before+spelt+after)
		}
	}
	switch rest := key[len(prefix):]; prefix {
	case RecordPrefix:
		add("", sp.Resources(rest), "")
	case requesterPrefix:
		add("", sp.Names(rest), "")
	case leftPrefix:
		undo, name, _ := strings.Cut(rest, "/")
		add(undo+"/", sp.Resources(name), "")
	case stepUsePrefix:
		intent, use, _ := strings.Cut(rest, "/")
		add(intent+"/"+use[:1], []string{sp.Index(intent, use[1:])}, "")
	case budgetPrefix:
		budget, holder, _ := strings.Cut(rest, "\x00")
		key, between, requester := SplitHolder(holder)
		spelt := sp.BudgetKeys(key)
		add(budget+"\x00", spelt, between+requester)
		for _, key := range append(spelt, key) {
			add(budget+"\x00"+key+between, sp.Names(requester), "")
		}
	case keyUsePrefix, SavepointPrefix:
		agent, rest, _ := strings.Cut(rest, "\x00")
		requester, name, _ := strings.Cut(rest, "\x00")
		var names []string
		if prefix == keyUsePrefix {
			names = []string{sp.Index("", name)}
		} else {
			names = sp.Names(name)
		}
		add(agent+"\x00"+requester+"\x00", names, "")
		for _, spelt := range sp.Names(requester) {
			add(agent+"\x00"+spelt+"\x00", append(names, name), "")
		}
	}
	return keys
}
