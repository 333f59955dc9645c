package postgres

import (
	"bytes"
	"fmt"
	"slices"

	"example.com/amends/internal/target"
)

// loneInserts returns the part that has all of some writes, if those are inserts and COPY would do just what INSERT does.
// It takes half the time, but knows no rules and no row security, and a process does not lend its connection for it.
func (tx *tx) loneInserts(writes []*part) *part {
	writes = slices.DeleteFunc(slices.Clone(writes), func(p *part) bool { return len(p.edits) == 0 })
	if _, own := tx.conn.(pooled); !own || len(writes) != 1 {
		return nil
	}
	if p := writes[0]; !p.Rules && !p.rowSecurity && p.count().inserted == len(p.edits) {
		return p
	}
	return nil
}

// copyIn inserts the rows of a part. The database stores the first while the rest are being spelt.
func (tx *tx) copyIn(p *part) error {
	lines := &copyLines{columns: p.columnsOf(parseRow(p.edits[0].after)), edits: p.edits}
	tag, err := tx.own().CopyFrom(tx.ctx, lines, fmt.Sprintf("COPY %s (%s) FROM STDIN", p.quoted, quotedList("", lines.columns)))
	switch {
	case lines.err != nil:
		return lines.err
	case err != nil:
		return err
	case int(tag.RowsAffected()) != len(p.edits):
		return p.missed()
	}
	return tx.run(fireDeferred)
}

// copyLines reads as rows in the text format of COPY.
type copyLines struct {
	columns []column
	edits   []edit // that are left
	row     row
	ready   bytes.Buffer
	err     error
}

func (l *copyLines) Read(into []byte) (int, error) {
	for ; l.ready.Len() < len(into) && len(l.edits) > 0; l.edits = l.edits[1:] {
		l.row = l.row.reparse(l.edits[0].after)
		if err := l.spell(); err != nil {
			l.err = err
			return 0, err
		}
	}
	return l.ready.Read(into)
}

func (l *copyLines) spell() error {
	line := l.ready.AvailableBuffer()
	for i := range l.columns {
		text, err := l.columns[i].textIn(l.row)
		if err != nil {
			return err
		}
		if text == nil {
			line = append(line, `\N`...)
		}
		line = append(appendEscaped(line, text, &copyEscapes), '\t')
	}
	if len(line) == 0 {
		return target.Failf("invalid", "none of the table's columns is on record")
	}
	line[len(line)-1] = '\n'
	l.ready.Write(line)
	return nil
}

var copyEscapes = escapes{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}
