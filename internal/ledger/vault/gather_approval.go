package vault

import (
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/core/rules"
)

func (w *sealing) approval(in *rules.Intent, b *events.ApprovalRequested) {
	if !b.Args.IsZero() {
		c := w.callAt(in, events.Ref{Step: b.Step})
		w.args(c, &b.Args, w.boundMarks(c, in), false)
	}
	for i := range b.Previews {
		w.preview(in, &b.Previews[i], b.Step != 0)
	}
}

func (w *sealing) preview(in *rules.Intent, p *events.Preview, locked bool) {
	c := w.callAt(in, events.Ref{Step: p.Step})
	if names := c.steps[0].Forward.Resources; isLocal(c.op) && !locked && len(names) > 0 {
		// It was read without a lock. If the record has changed since, the secrets that it held can no longer be told.
		now, err := w.vault.OpenUnerased(w.state.Record(names[0], in.ID))
		was, _ := userjson.Get(p.Before.JSON, "/"+previewName)
		if now == nil {
			now = []byte("null")
		}
		if err != nil || !userjson.Equal(was, now) {
			p.Before, p.After, p.Digest = events.Payload{}, events.Payload{}, w.vault.Transient([]byte(p.Digest))
		}
	}
	w.image(c, &p.Before, false)
	w.image(c, &p.After, false)
	p.Changes = slices.Clone(p.Changes) // they may be a plan's
	w.changes(c, p.Changes)
}
