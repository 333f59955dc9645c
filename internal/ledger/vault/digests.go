package vault

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
)

// A short value can be guessed from its digest by whoever has the digest's key.
//
// Invariant: no stored digest of a sealed value can be made again once the value is erased.
// One that is never compared has a key that is not stored. Any other also needs the keys of its value.

func mac(key, data []byte) string { return hex.EncodeToString(macBytes(key, data)) }

func macBytes(key, data []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(data)
	return h.Sum(nil)
}

// Digest implements rules.Vault.
func (v *Vault) Digest(data []byte) string { return mac(v.digestKey, data) }

// Transient implements rules.Sealer.
func (v *Vault) Transient(data []byte) string { return mac(v.transientKey, data) }

// Tie implements rules.Sealer. The sessions follow the new digest, with spaces between.
func (v *Vault) Tie(digest string, sessions ...string) (string, error) {
	o := owner(strings.Join(sessions, " "))
	key, err := v.keyOf(o, "amends digest", false)
	if err != nil {
		return "", err
	}
	return mac(key, []byte(digest)) + " " + string(o), nil
}

// Matches implements rules.Sealer.
func (v *Vault) Matches(stored, digest string) (bool, error) {
	_, sessions, isTied := strings.Cut(stored, " ")
	if !isTied {
		return stored == digest, nil
	}
	tied, err := v.Tie(digest, owner(sessions).sessions()...)
	return stored == tied, err
}

// tieDigests ties the digests in an event to the values that it has sealed.
func (w *sealing) tieDigests() {
	switch b := w.event.Body.(type) {
	case *events.SessionOpened:
		if b.Params.Seal != nil || len(b.Subjects) > 0 {
			b.GrantHash = w.vault.Transient([]byte(b.GrantHash))
		}
	case *events.IntentProposed:
		if w.tieFingerprint(&b.Fingerprint, b.Steps...); b.Undo != nil && (b.Undo.Requester != "" || b.Undo.Savepoint != "") && b.Fingerprint != "" && b.SealedBy != "" {
			_, err := w.vault.keys.key(b.SealedBy, true)
			w.fail(err)
			w.tie(&b.Fingerprint, owner(b.SealedBy))
		}
	case *events.StepAdded:
		w.tieFingerprint(&b.Fingerprint, b.Step)
	case *events.StepChecked:
		if b.Left != "" && b.Left != events.LeftUnsure {
			root := w.state.Root(w.state.Find(events.StepID{Intent: w.event.Intent, Step: b.Step}))
			w.tie(&b.Left, sealedBy(root.Args).with(sealedBy(root.Before)).with(sealedBy(root.After)))
		}
	case *events.ApprovalRequested:
		for i := range b.Previews {
			p := &b.Previews[i]
			o := sealedBy(p.Before).with(sealedBy(p.After))
			w.tie(&p.Digest, o)
			for _, c := range p.Changes {
				o = o.with(sealedBy(c.Before)).with(sealedBy(c.After))
			}
			w.tie(&p.Touched, o)
		}
	}
}

func (w *sealing) tieFingerprint(fingerprint *string, steps ...events.Step) {
	if *fingerprint == "" {
		return
	}
	if slices.ContainsFunc(steps, omitted) { // they were refused, and nothing says what they held
		*fingerprint = w.vault.Transient([]byte(*fingerprint))
		return
	}
	var o owner
	for _, step := range steps {
		if step.Args.Seal != nil {
			o = o.with(sealedBy(step.Args))
		}
	}
	w.tie(fingerprint, o)
}

func (w *sealing) tie(digest *string, o owner) {
	if *digest == "" || o == "" {
		return
	}
	tied, err := w.vault.Tie(*digest, o.sessions()...)
	if errors.Is(err, rules.ErrErased) {
		tied, err = w.vault.Transient([]byte(*digest)), nil
	}
	*digest = tied
	w.fail(err)
}

func sealedBy(p events.Payload) owner {
	if p.Seal == nil {
		return ""
	}
	return owner(strings.Join(p.Seal.Sessions, " "))
}
