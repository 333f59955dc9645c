package postgres

import (
	"errors"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/target"
)

// unmatchedSecrets returns the entries of secret that name a column which a listed table lacks.
func (tx *tx) unmatchedSecrets() (entries []string, _ error) {
	for _, name := range tx.tables {
		for _, entry := range tx.hidden {
			column, own := strings.CutPrefix(strings.TrimPrefix(entry, "public."), strings.TrimPrefix(name, "public.")+".")
			if !own || strings.Contains(column, ".") {
				continue
			}
			t, err := tx.shape(quoteListed(name))
			if why, ok := errors.AsType[*events.Failure](err); ok && why.Code == codeNotFound {
				break
			} else if err != nil {
				return nil, err
			}
			if !slices.Contains(names(t.columns), column) {
				entries = append(entries, entry)
			}
		}
	}
	return entries, nil
}

// checkSecrets stops a step while a secret column may go by another name, under which it would be stored in the clear.
func (tx *tx) checkSecrets() error {
	entries, err := tx.unmatchedSecrets()
	if len(entries) > 0 {
		return target.Failf("forbidden", "targets.%s.secret has %s, which the database lacks; give each its new name, or take it out, and run amends reload",
			tx.name, strings.Join(entries, ", "))
	}
	return err
}
