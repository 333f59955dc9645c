package vault

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/core/resource"
	"example.com/amends/internal/core/rules"
)

// Text is sealed in the ledger and in the views, and in the clear in memory: the writer
// applies an event before its text is sealed, and a row's text is opened as the row is read.
// So locks, rules and targets see true names, and the projector needs no key.

// boundariesMax bounds the places in one segment of a name at which an id is looked for.
const boundariesMax = 16

func isGone(err error) bool { return errors.Is(err, rules.ErrErased) || errors.Is(err, ErrKey) }

// sessionTextKey and a session's id name that session's own key in a sealed text, where every name has the KeyPrefix.
const sessionTextKey = events.KeyPrefix + "session."

// sessionBytesMax keeps a text that only looks sealed from naming a file that cannot be.
const sessionBytesMax = 64

func (v *Vault) textCipher(name string, create bool) (_ cipher.AEAD, nonceKey []byte, _ error) {
	if session, ok := strings.CutPrefix(name, sessionTextKey); ok && len(session) <= sessionBytesMax {
		name = session
	}
	key, err := v.keys.key(name, create)
	if err != nil {
		return nil, nil, err
	}
	block, err := aes.NewCipher(macBytes(key, []byte("amends text")))
	if err != nil {
		return nil, nil, err
	}
	aead, err := cipher.NewGCM(block)
	return aead, macBytes(key, []byte("amends nonce")), err
}

// sealText always gives the same for the same text and key, so that a sealed name can be looked up.
func (v *Vault) sealText(key, text string) (events.SealedText, error) {
	aead, nonceKey, err := v.textCipher(key, true)
	if errors.Is(err, rules.ErrErased) {
		return events.SealedText{Key: key}, nil
	} else if err != nil {
		return events.SealedText{}, err
	}
	nonce := macBytes(nonceKey, []byte(text))[:aead.NonceSize()]
	return events.SealedText{Key: key, Box: base64.RawURLEncoding.EncodeToString(aead.Seal(slices.Clip(nonce), nonce, padded([]byte(text)), nil))}, nil
}

// OpenText returns a stored string as it was given, with a mark for each stretch that was erased.
func (v *Vault) OpenText(stored string) (text string, failed error) {
	text = events.ReplaceSealed(stored, func(t events.SealedText) string {
		aead, _, err := v.textCipher(t.Key, false)
		if errors.Is(err, rules.ErrErased) {
			return markErased
		} else if err != nil {
			if !isGone(err) {
				failed = err
			}
			return t.String()
		}
		if box, _ := base64.RawURLEncoding.DecodeString(t.Box); len(box) > aead.NonceSize() {
			if plain, err := aead.Open(nil, box[:aead.NonceSize()], box[aead.NonceSize():], nil); err == nil {
				inner, err := v.OpenText(string(unpadded(plain))) // what goes with several keys is sealed with each
				failed = cmp.Or(failed, err)
				return inner
			}
		}
		return t.String() // it only looks sealed
	})
	return text, failed
}

// OpenRow implements overlay.Opener.
func (v *Vault) OpenRow(stored []byte, row any) (failed error) {
	if bytes.Contains(stored, []byte(events.SealedTextStart)) {
		events.Strings(row, func(text *string) {
			if failed == nil {
				*text, failed = v.OpenText(*text)
			}
		})
	}
	return failed
}

// RowKeys implements overlay.Opener.
func (v *Vault) RowKeys(key string) ([]string, error) {
	if !v.keys.tabled.Load() || strings.Contains(key, events.SealedTextStart) {
		return nil, nil
	}
	s := &speller{vault: v}
	return rules.OtherKeys(key, s), s.err
}

// A speller is a rules.Speller that keeps its first failure.
type speller struct {
	vault *Vault
	err   error
}

func (s *speller) keep(spellings []string, err error) []string {
	s.err = errors.Join(s.err, err)
	return spellings
}

func (s *speller) Names(name string) []string { return s.keep(s.vault.NameSpellings(name)) }

func (s *speller) Resources(name string) []string { return s.keep(s.vault.ResourceSpellings(name)) }

func (s *speller) BudgetKeys(key string) []string {
	return s.keep(s.vault.spellings(key, s.vault.budgetKeySpans))
}

func (s *speller) Index(intent, text string) string {
	index, err := s.vault.index(intent, text, false)
	if !isGone(err) {
		s.err = errors.Join(s.err, err)
	}
	return events.IndexOf(events.SealedText{Key: rules.OwnKey("any", 0), Index: index}.String())
}

// index returns the digest by which a sealed key or name is found: an intent's, or within an intent a step's.
// An intent's needs no key that is ever erased, since a request that is sent again must not run twice.
func (v *Vault) index(intent, text string, create bool) (string, error) {
	key := v.digestKey
	if intent != "" {
		var err error
		if key, err = v.keys.key(rules.OwnKey(intent, 0), create); err != nil {
			return "", err
		}
	}
	return mac(key, []byte("index "+text))[:2*nameBytes], nil
}

// A span is a stretch of a name that is the id of a subject.
type span struct {
	start, end int
	ref        string
}

// fixedSegments counts those at the start of a resource's name that are never sealed.
func fixedSegments(name string) int {
	if resource.Covers(catalog.Records, name) {
		return 2
	}
	return 1
}

// inWord reports whether a byte belongs to a word, in any script.
func inWord(c byte) bool { return isAlphanumeric(c) || c >= 0x80 }

// byChance reports whether an id is so short that another thing's may well be the same.
func byChance(id string) bool {
	return len(id) < anywhereBytesMin || len(id) < 9 && strings.Trim(id, "0123456789") == ""
}

// A spanFinder finds the known subjects in one kind of name.
type spanFinder func(name string) ([]span, error)

func (v *Vault) nameSpans(name string) ([]span, error) { return v.spans(name, 0) }

func (v *Vault) resourceSpans(name string) ([]span, error) { return v.spans(name, fixedSegments(name)) }

var keyDigest = regexp.MustCompile(`[0-9a-f]{32}`)

// budgetKeySpans finds the parts of a budget's key that are the digests of subjects' ids.
func (v *Vault) budgetKeySpans(key string) (found []span, _ error) {
	for _, at := range keyDigest.FindAllStringIndex(key, -1) {
		digest, _ := hex.DecodeString(key[at[0]:at[1]])
		v.keys.mu.Lock()
		refs, err := v.keys.refsByDigest(entryName(digest))
		v.keys.mu.Unlock()
		if refs, err = v.usable(refs, err); err != nil {
			return nil, err
		}
		for _, ref := range refs {
			found = append(found, span{at[0], at[1], ref})
		}
	}
	return found, nil
}

// spans finds the known subjects in a name, after some segments: each that is a whole segment, or whole words of one.
func (v *Vault) spans(name string, fixed int) (found []span, _ error) {
	offset := 0
	for i, segment := range strings.Split(name, "/") {
		starts, ends := []int{0}, []int{len(segment)}
		for at := 1; at < len(segment); at++ {
			if !inWord(segment[at-1]) && len(starts) < boundariesMax {
				starts = append(starts, at)
			}
			if !inWord(segment[at]) && len(ends) < boundariesMax {
				ends = slices.Insert(ends, 1, at) // the longest first
			}
		}
		for _, start := range starts {
			for _, end := range ends {
				if i < fixed || end <= start || end-start < len(segment) && byChance(segment[start:end]) {
					continue
				}
				id := segment[start:end]
				if text, err := url.PathUnescape(id); err == nil && fixed > 0 {
					id = text
				}
				refs, err := v.usableRefs(id)
				if err != nil {
					return nil, err
				}
				for _, ref := range refs {
					found = append(found, span{offset + start, offset + end, ref})
				}
			}
		}
		offset += len(segment) + 1
	}
	return found, nil
}

// namedSubjectsMax is the most subjects whose ids are sealed in one name. Each more multiplies the spellings that a look-up tries.
const namedSubjectsMax = 2

// spell seals the spans of some subjects.
func (v *Vault) spell(name string, spans []span, refs ...string) (string, error) {
	var out strings.Builder
	done := 0
	for _, s := range spans {
		if s.start < done || !slices.Contains(refs, s.ref) {
			continue
		}
		sealed, err := v.sealText(s.ref, name[s.start:s.end])
		if err != nil {
			return "", err
		}
		out.WriteString(name[done:s.start] + sealed.String())
		done = s.end
	}
	return out.String() + name[done:], nil
}

func refsOf(spans []span) (refs []string) {
	for _, s := range spans {
		if !slices.Contains(refs, s.ref) {
			refs = append(refs, s.ref)
		}
	}
	return refs
}

// spellings returns the sealed forms that a name may be stored in.
func (v *Vault) spellings(name string, find spanFinder) (all []string, _ error) {
	if !v.keys.tabled.Load() || strings.Contains(name, events.SealedTextStart) {
		return nil, nil
	}
	spans, err := find(name)
	refs := refsOf(spans)
	for i, ref := range refs {
		for _, other := range refs[i:] {
			spelt, err := v.spell(name, spans, ref, other)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(all, spelt) {
				all = append(all, spelt)
			}
		}
	}
	return all, err
}

// ResourceSpellings returns the sealed forms that a resource's name may be stored in.
func (v *Vault) ResourceSpellings(name string) ([]string, error) {
	return v.spellings(name, v.resourceSpans)
}

// NameSpellings does so for a requester's.
func (v *Vault) NameSpellings(name string) ([]string, error) { return v.spellings(name, v.nameSpans) }
