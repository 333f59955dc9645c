package sim

import (
	"bytes"
	"fmt"

	"example.com/amends/internal/core/rules"
)

// json spells a record. The zero fields are one that does not exist.
func (f fields) json() []byte {
	if f == (fields{}) {
		return nil
	}
	return fmt.Appendf(nil, `{"x":%d,"y":%d}`, f[0], f[1])
}

func (o *oracle) recordOf(in *intent, id int) fields {
	if own, ok := in.records[id]; ok {
		return own
	}
	return o.records[id]
}

// writeRecord does to the oracle's own records what a call should have done to the ledger's.
func (o *oracle) writeRecord(st *step, inverse bool) {
	id := indexOf(st.root().item)
	now := o.recordOf(st.in, id)
	next := now
	switch exists := now != (fields{}); {
	case inverse:
		next = o.putBack(st, now)
	case st.op.name == "records.create" && exists, st.op.name != "records.create" && st.op.name != "records.put" && !exists:
		o.fail("records", "step %d of %s applied, though %s should have failed", st.n, st.in.id, st.op.name)
	case st.op.name == "records.delete":
		next = fields{}
	case st.op.name == "records.patch":
		next[st.patched()] = st.values[0]
	case st.op.name != "records.get":
		next = st.values
	}
	if !inverse || st.undoes != nil {
		st.prior, st.written = now, next
	}
	if st.op.reads() {
		return
	}
	if o.checkReadLock(st, names[id]); !inverse {
		o.checkWriteOrder(st, "record "+names[id])
	}
	if st.in.records == nil {
		st.in.records = map[int]fields{}
	}
	st.in.records[id], o.unread = next, true
}

// putBack returns a record without what a step did to it.
func (o *oracle) putBack(st *step, now fields) fields {
	origin, none := st.origin(), fields{}
	whole := origin.prior == none || origin.written == none || now == none
	next := now
	for f := range now {
		if origin.prior == origin.written || origin.prior[f] == origin.written[f] && !whole {
			continue
		}
		if next[f] = origin.prior[f]; now[f] != origin.written[f] && !st.forced {
			o.fail("later change", "%s, step %d, overwrote the record %v without force", st.in.id, st.n, now)
		}
	}
	return next
}

// commitRecords makes an intent's writes those of all.
func (o *oracle) commitRecords(in *intent) {
	for id := range o.records {
		own := o.recordOf(in, id)
		if own != o.records[id] && in.end != rules.Committed && in.end != rules.Partial {
			o.fail("nothing left", "%s ended %s, and left the record %s changed", in.id, in.end, names[id])
		}
		o.records[id] = own
	}
	o.unread = o.unread || in.records != nil
}

// checkReaders looks at the records as anyone outside an intent does.
func (o *oracle) checkReaders(s *rules.State) {
	if !o.unread {
		return
	}
	o.unread = false
	for id, want := range o.records {
		got, err := s.Vault().Open(s.Record("records/r/"+names[id], ""))
		if o.must(err); !bytes.Equal(got, want.json()) {
			o.fail("isolation", "a reader sees the record %s as %s, and what has committed is %s", names[id], got, want.json())
		}
	}
}
