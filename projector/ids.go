package projector

import "strings"

// NewestIDs visits the ids of the rows of one kind, such as rules.IntentPrefix,
// that begin with start. Ids sort by time, so the newest come first. It decodes no row.
func (v *View) NewestIDs(kind, start string, visit func(id string) bool) error {
	return v.rows.scan(kind+start, after(kind+start), true, func(key string, _ []byte) (bool, error) {
		return visit(strings.TrimPrefix(key, kind)), nil
	})
}
