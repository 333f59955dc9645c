package postgres

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"example.com/amends/internal/base/rowset"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog"
)

// secretColumns returns those of a table that the config marks, and those that are sealed beside them.
func (t *table) secretColumns(of *catalog.Target) []string {
	marked := of.SecretColumns(t.label)
	if slices.Contains(marked, catalog.Any) {
		return names(t.columns)
	}
	return slices.Concat(marked, t.sealed)
}

// seal adds some columns to the secret ones, for this transaction.
func (t *table) seal(of *catalog.Target, columns ...string) {
	for _, name := range columns {
		if !slices.Contains(t.secretColumns(of), name) {
			t.sealed = append(t.sealed, name)
		}
	}
}

// veil returns a row for showing. The ledger hides the columns that the config marks, and knows nothing of the others.
func (t *table) veil(r row) row {
	if len(t.sealed) == 0 {
		return r
	}
	r = slices.Clone(r)
	for i, m := range r {
		if slices.Contains(t.sealed, m.Name) && string(m.Value) != "null" {
			r[i].Value = []byte(rowset.Hidden)
		}
	}
	return r
}

// A family is the types among which a value passes as it is. Text takes any.
type family int

const (
	anyText family = iota
	anyNumber
	anyTime
	anyTruth
)

func (t *sqlType) family() family {
	switch {
	case t.isNumber():
		return anyNumber
	case t.isTime() || t.oid == pgtype.DateOID:
		return anyTime
	case t.oid == pgtype.BoolOID:
		return anyTruth
	}
	return anyText
}

// filledFrom returns the columns in which a part has a new value that may come from one of some others.
func (p *part) filledFrom(sources []column) (filled []string) {
	for _, c := range p.columns {
		fits := slices.ContainsFunc(sources, func(from column) bool {
			return c.family() == anyText || c.family() == from.family() && (c.keyIndex == 0 || c.oid == from.oid)
		})
		if fits && slices.ContainsFunc(p.edits, func(e edit) bool {
			value := valueIn(e.after, c.name)
			return value != nil && string(value) != "null"
		}) {
			filled = append(filled, c.name)
		}
	}
	return filled
}

// copyBytesMin is the length of the shortest secret whose copies are looked for.
const copyBytesMin = 6

// A secretSet is the secrets in a step's pages. The ledger seals those as one, and so cannot look for their copies itself.
type secretSet struct {
	texts   map[string]bool
	lengths map[string][]int // by how they start
}

func secretsIn(parts []*part, of *catalog.Target) (s secretSet) {
	s = secretSet{map[string]bool{}, map[string][]int{}}
	for _, p := range parts {
		secret := p.secretColumns(of)
		for i := 0; len(secret) > 0 && p.paged(secret) && i < len(p.edits); i++ {
			for _, m := range slices.Concat(parseRow(p.edits[i].before), parseRow(p.edits[i].after)).only(secret) {
				if text := strings.Trim(string(m.Value), `"`); len(text) >= copyBytesMin {
					if s.texts[text] = true; !slices.Contains(s.lengths[text[:copyBytesMin]], len(text)) {
						s.lengths[text[:copyBytesMin]] = append(s.lengths[text[:copyBytesMin]], len(text))
					}
				}
			}
		}
	}
	return s
}

func (s secretSet) within(value []byte) bool {
	for ; len(s.texts) > 0 && len(value) >= copyBytesMin; value = value[1:] {
		for _, n := range s.lengths[string(value[:copyBytesMin])] {
			if n <= len(value) && s.texts[string(value[:n])] {
				return true
			}
		}
	}
	return false
}

// copies returns the further columns of a part that hold one, as an audit log's may.
func (s secretSet) copies(p *part, secret []string) (columns []string) {
	for i := 0; len(s.texts) > 0 && i < len(p.edits); i++ {
		for _, side := range [][]byte{p.edits[i].before, p.edits[i].after} {
			members, _ := userjson.Members(side)
			for _, m := range members {
				if !slices.Contains(secret, m.Name) && !slices.Contains(columns, m.Name) && s.within(m.Value) {
					columns = append(columns, m.Name)
				}
			}
		}
	}
	return columns
}
