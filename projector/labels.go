package projector

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.com/amends/internal/catalog"
)

// A label is one condition of a filter: the keys in the label index of all the values that meet it.
type label []string

// labels lists the filter's, the likely rarest first.
func (v *View) labels(f Filter) (all []label) {
	if f.Requester = v.storedRequester(f.Requester); f.Stopped {
		f.State = stoppedLabel
	}
	for _, l := range [][2]string{{"subject", f.Subject}, {"session", f.Session}, {"requester", f.Requester}, {"state", f.State}, {"op", f.Op}, {"agent", f.Agent}} {
		if l[0] == "op" && strings.Contains(f.Op, "*") {
			all = append(all, v.opsLike(f.Op))
		} else if l[1] != "" {
			all = append(all, label{labelKey(l[0], l[1])})
		}
	}
	return all
}

// opsLike finds the ops in the ledger that match a pattern, by reading one row of each.
func (v *View) opsLike(pattern string) (l label) {
	const ops = labelPrefix + "op="
	start, _, _ := strings.Cut(pattern, "*")
	for from := ops + start; from != ""; {
		lower := from
		from = ""
		v.err = cmp.Or(v.err, v.rows.scan(lower, after(ops+start), false, func(key string, _ []byte) (bool, error) {
			op := key[len(ops):strings.LastIndexByte(key, 0)]
			if from = after(labelKey("op", op)); (catalog.Patterns{pattern}).Match(op) {
				l = append(l, labelKey("op", op))
			}
			return false, nil
		}))
	}
	return l
}

func (v *View) hasLabel(l label, block uint64) (bool, error) {
	for _, key := range l {
		if row, err := v.rows.Load(at(key, block)); row != nil || err != nil {
			return err == nil, unreadable(err)
		}
	}
	return false, nil
}

// blocks visits those with a label that hold any of a range of positions.
func (v *View) blocks(l label, lower, upper uint64, backwards bool, visit func(block uint64) (bool, error)) error {
	first, end := lower/blockEvents, (upper+blockEvents-1)/blockEvents
	nearest := map[string]uint64{} // by key
	for stale := l; ; {
		for _, key := range stale {
			delete(nearest, key)
			err := v.rows.scan(at(key, first), at(key, end), backwards, func(found string, _ []byte) (_ bool, err error) {
				nearest[key], err = positionOf(found)
				return false, err
			})
			if err != nil {
				return err
			}
		}
		if len(nearest) == 0 {
			return nil
		}
		var block uint64
		if found := slices.Collect(maps.Values(nearest)); backwards {
			block = slices.Max(found)
			end = block
		} else {
			block = slices.Min(found)
			first = block + 1
		}
		if more, err := visit(block); !more || err != nil {
			return err
		}
		stale = slices.DeleteFunc(slices.Collect(maps.Keys(nearest)), func(key string) bool { return nearest[key] != block })
	}
}
