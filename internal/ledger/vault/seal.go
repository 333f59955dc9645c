package vault

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
)

// The marks that stand in a sealed value's place. They have one length, so that the
// offsets in a seal hold for all.
const (
	markSecret = "[secret]"
	markSealed = "[sealed]" // a private value, as it is stored
	markErased = "[erased]"
)

// An owner is the names of the keys of a value, sorted, with spaces between: those of the
// sessions that brought it, and of whom it is about. The value is gone once any of them is erased.
type owner string

// ledgerOwner holds what an operator's undo learns when the session of the
// step that it takes back is erased already.
const ledgerOwner owner = "amends"

func (o owner) sessions() []string { return strings.Fields(string(o)) }

func (o owner) with(other owner) owner {
	if o == other {
		return o
	}
	both := slices.Concat(o.sessions(), other.sessions())
	slices.Sort(both)
	return owner(strings.Join(slices.Compact(both), " "))
}

// A part is one owner's share of a seal.
type part struct {
	Owner owner  `json:"owner"`
	At    []int  `json:"at"`  // offsets of its marks in the public value
	Box   []byte `json:"box"` // contents, encrypted; empty if the owner was erased already

	Private bool `json:"private,omitempty"` // it is shown, until it is erased
	Whole   bool `json:"whole,omitempty"`   // it is the last, and holds the value in which the others have their marks
}

// contents is what a part hides.
type contents struct {
	Values  [][]byte `json:"values"`
	Fills   []fill   `json:"fills"`   // one for each mark
	Secrets []listed `json:"secrets"` // those in the fills, so that later copies can be found

	// At is, in a whole part, that of each other part. In the clear it would tell the lengths of what lies between their marks.
	At [][]int `json:"at,omitempty"`

	index map[string]int // of Values
	seen  map[*secret]bool
}

// A fill replaces a mark, and so many bytes on either side of it.
type fill struct {
	Value int    `json:"value"`
	Left  int    `json:"left,omitempty"`
	Right int    `json:"right,omitempty"`
	Name  string `json:"name,omitempty"` // of the member that holds it
}

type listed struct {
	Value int    `json:"value"`
	Name  string `json:"name,omitempty"`
	Owner owner  `json:"owner"`
}

func (c *contents) value(data []byte) int {
	i, ok := c.index[string(data)]
	if !ok {
		i = len(c.Values)
		c.Values, c.index[string(data)] = append(c.Values, data), i
	}
	return i
}

// keyOf derives an owner's key for one purpose.
func (v *Vault) keyOf(o owner, purpose string, create bool) ([]byte, error) {
	var keys []byte
	var failed error
	for _, session := range o.sessions() {
		key, err := v.keys.key(session, create)
		if errors.Is(err, rules.ErrErased) {
			return nil, err
		}
		keys, failed = append(keys, key...), errors.Join(failed, err)
	}
	if failed != nil || keys == nil {
		return nil, errors.Join(errors.New("no key fits the seal"), failed)
	}
	return hkdf.Key(sha256.New, keys, nil, purpose, keyBytes)
}

func (v *Vault) cipherOf(o owner, create bool) (cipher.AEAD, error) {
	key, err := v.keyOf(o, "amends seal", create)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// seal cuts redactions, which are in order, out of an inline payload. With a subject, each part
// needs that key too, and what is left is then cut out whole.
func (v *Vault) seal(p *events.Payload, redactions []redaction, subject owner) (err error) {
	var public []byte
	var parts []part
	var hidden []*contents
	var all owner
	done, privateBytes := 0, 0
	for _, h := range redactions {
		o, private := h.owner().with(subject), h.private != ""
		if private {
			privateBytes += h.end - h.start - len(h.left+markSealed+h.right)
		}
		i := slices.IndexFunc(parts, func(p part) bool { return p.Owner == o && p.Private == private })
		if i < 0 {
			i, parts, all = len(parts), append(parts, part{Owner: o, Private: private}), all.with(o)
			hidden = append(hidden, &contents{index: map[string]int{}, seen: map[*secret]bool{}})
		}
		public = append(append(public, p.JSON[done:h.start]...), h.left...)
		parts[i].At = append(parts[i].At, len(public))
		public, done = append(append(public, h.mark()...), h.right...), h.end

		c := hidden[i]
		c.Fills = append(c.Fills, fill{Value: c.value(p.JSON[h.start:h.end]), Left: len(h.left), Right: len(h.right), Name: h.name})
		for _, s := range h.secrets {
			if !c.seen[s] {
				c.seen[s], c.Secrets = true, append(c.Secrets, listed{Value: c.value(s.value), Name: s.name, Owner: s.owner})
			}
		}
	}
	public = append(public, p.JSON[done:]...)
	shown := len(public) + privateBytes
	if subject != "" {
		rest := &contents{Values: [][]byte{public}, Fills: []fill{{Left: 1, Right: 1}}}
		for i := range parts {
			rest.At, parts[i].At = append(rest.At, parts[i].At), make([]int, len(parts[i].At))
		}
		parts, all = append(parts, part{Owner: subject, At: []int{1}, Private: true, Whole: true}), all.with(subject)
		hidden, public = append(hidden, rest), []byte(`"`+markSealed+`"`)
	}
	for i := range parts {
		if parts[i].Box, err = v.encrypt(parts[i].Owner, hidden[i]); err != nil {
			return err
		}
	}
	seal := &events.Seal{Sessions: all.sessions(), NoSecret: !slices.ContainsFunc(parts, func(p part) bool { return !p.Private })}
	if slices.ContainsFunc(parts, func(p part) bool { return p.Private }) {
		seal.Shown = roughSize(shown)
	}
	if seal.Box, err = events.Marshal(parts); err == nil {
		seal.Box, seal.Blob, err = v.spill(seal.Box)
	}
	p.JSON, p.Seal = public, seal
	return err
}

func (v *Vault) encrypt(o owner, c *contents) ([]byte, error) {
	aead, err := v.cipherOf(o, true)
	if errors.Is(err, rules.ErrErased) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	plain, err := events.Marshal(c)
	return aead.Seal(nil, nil, padded(plain), nil), err
}

func (v *Vault) decrypt(p part) (*contents, error) {
	aead, err := v.cipherOf(p.Owner, false)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, nil, p.Box, nil)
	if err != nil {
		return nil, keyFault(string(p.Owner))
	}
	c := &contents{}
	if err := events.Unmarshal(unpadded(plain), c); err != nil || len(c.Fills) != len(p.At) {
		return nil, errBadSeal
	}
	return c, nil
}

var errBadSeal = fmt.Errorf("%w: a seal does not fit its value", events.ErrDamaged)

func (v *Vault) parts(seal *events.Seal) (parts []part, err error) {
	data, err := v.fetch(seal.Box, seal.Blob)
	if err == nil && events.Unmarshal(data, &parts) != nil {
		err = errBadSeal
	}
	return parts, err
}

// Open implements rules.Vault.
func (v *Vault) Open(p events.Payload) ([]byte, error) {
	value, whole, err := v.unseal(p, true)
	if !whole || err != nil && v.erased(p) {
		return nil, rules.ErrErased
	}
	return value, err
}

// OpenUnerased is Open, with a mark in place of each part that was erased.
func (v *Vault) OpenUnerased(p events.Payload) ([]byte, error) {
	value, _, err := v.unseal(p, true)
	return value, err
}

// Public implements rules.Vault.
func (v *Vault) Public(p events.Payload) ([]byte, error) {
	if p.Seal != nil && p.Seal.Shown == 0 && !v.erased(p) {
		return v.fetch(p.JSON, p.Blob)
	}
	value, _, err := v.unseal(p, false)
	return value, err
}

func (v *Vault) erased(p events.Payload) bool {
	return p.Seal != nil && slices.ContainsFunc(p.Seal.Sessions, v.keys.erased)
}

// unseal puts back the private parts, and with secrets those too. It is whole unless a part was erased.
func (v *Vault) unseal(p events.Payload, secrets bool) (value []byte, whole bool, err error) {
	stored, err := v.fetch(p.JSON, p.Blob)
	if err != nil || p.Seal == nil {
		return stored, true, err
	}
	parts, err := v.parts(p.Seal)
	if err != nil {
		return nil, true, err
	}
	if last := len(parts) - 1; last >= 0 && parts[last].Whole {
		c, err := v.decrypt(parts[last])
		if errors.Is(err, rules.ErrErased) {
			return []byte(`"` + markErased + `"`), false, nil
		} else if err != nil {
			return nil, true, err
		}
		stored, parts = c.Values[0], parts[:last]
		for i := range min(len(parts), len(c.At)) {
			parts[i].At = c.At[i]
		}
	}
	var edits []edit
	whole = true
	for _, part := range parts {
		if !secrets && !part.Private && !slices.ContainsFunc(part.Owner.sessions(), v.keys.erased) {
			continue
		}
		c, err := v.decrypt(part)
		if errors.Is(err, rules.ErrErased) {
			edits, whole = append(edits, erasures(part)...), false
			continue
		}
		if err != nil {
			return nil, whole, err
		}
		for i, f := range c.Fills {
			edits = append(edits, edit{part.At[i] - f.Left, part.At[i] + len(markSecret) + f.Right, c.Values[f.Value]})
		}
	}
	value, err = splice(stored, edits)
	return value, whole, err
}

type edit struct {
	start, end int
	with       []byte
}

func erasures(p part) (edits []edit) {
	for _, at := range p.At {
		edits = append(edits, edit{at, at + len(markSecret), []byte(markErased)})
	}
	return edits
}

func splice(doc []byte, edits []edit) ([]byte, error) {
	slices.SortFunc(edits, func(a, b edit) int { return a.start - b.start })
	var out bytes.Buffer
	done := 0
	for _, e := range edits {
		if e.start < done || e.end < e.start || e.end > len(doc) {
			return nil, errBadSeal
		}
		out.Write(doc[done:e.start])
		out.Write(e.with)
		done = e.end
	}
	out.Write(doc[done:])
	return out.Bytes(), nil
}

// learn adds the secrets in stored payloads to a set. It passes over those whose
// key is gone: nobody has opened them, so no new event holds a copy.
func (v *Vault) learn(set *secrets, payloads ...events.Payload) error {
	for _, p := range payloads {
		if !p.HasSecret() {
			continue
		}
		parts, err := v.parts(p.Seal)
		if err != nil {
			return err
		}
		for _, part := range slices.DeleteFunc(parts, func(p part) bool { return p.Private }) {
			c, err := v.decrypt(part)
			if errors.Is(err, rules.ErrErased) || errors.Is(err, ErrKey) {
				continue
			}
			if err != nil {
				return err
			}
			for _, s := range c.Secrets {
				set.add(&secret{name: s.Name, value: c.Values[s.Value], owner: s.Owner})
			}
			for _, f := range c.Fills {
				set.heldBy(f.Name)
			}
		}
	}
	return nil
}
