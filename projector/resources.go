package projector

import "strings"

// ResourceFrom returns the first resource with a history whose name is not below
// from in byte order, or "" if there is none.
func (v *View) ResourceFrom(from string) (name string, err error) {
	err = v.rows.scan(historyPrefix+from, after(historyPrefix), false, func(key string, _ []byte) (bool, error) {
		name, _, _ = strings.Cut(strings.TrimPrefix(key, historyPrefix), "\x00")
		return false, nil
	})
	return name, err
}

// NewestWrites visits a resource's writes, newest first.
func (v *View) NewestWrites(resource string, visit func(Write) bool) error {
	return v.writes(historyKey(resource), after(historyKey(resource)), true, visit)
}
