package vault

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
)

// ByChance reports whether a mention of an id may well be of something else.
func ByChance(id string) bool { return byChance(catalog.SubjectID(id)) }

// Names reports whether a text has an id that cannot be there by chance.
func Names(text, id string) bool { return !ByChance(id) && mentions(text, catalog.SubjectID(id)) }

// Mentions reports whether a subject's id is in some texts, or in those of some values that a key seals.
func (v *Vault) Mentions(id, key string, texts []string, values []events.Payload) (bool, error) {
	if id = catalog.SubjectID(id); slices.ContainsFunc(texts, func(text string) bool { return mentions(text, id) }) {
		return true, nil
	}
	for _, p := range values {
		if p.Seal == nil || !slices.Contains(p.Seal.Sessions, key) {
			continue
		}
		value, err := v.OpenUnerased(p)
		if err != nil && !isGone(err) {
			return false, err
		}
		tokens := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		for token, err := tokens.ReadToken(); err == nil; token, err = tokens.ReadToken() {
			if mentions(token.String(), id) {
				return true, nil
			}
		}
	}
	return false, nil
}

// mentions reports whether a text has an id, and not as part of a longer word or address.
func mentions(text, id string) bool {
	address := strings.Contains(id, "@")
	if address {
		text = strings.ToLower(text)
	}
	isWord := func(at int) bool { return at >= 0 && at < len(text) && inWord(text[at]) }
	continues := func(at, step int) bool { return isWord(at) || address && isWord(at+step) && text[at] == '.' }
	for from := 0; id != ""; from++ {
		i := strings.Index(text[from:], id)
		if from += i; i < 0 {
			break
		}
		if !continues(from-1, -1) && !continues(from+len(id), 1) {
			return true
		}
	}
	return false
}
