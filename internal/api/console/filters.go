package console

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"example.com/amends/client"
)

// The forms of the values of date and time inputs.
const dateLayout, clockLayout = "2006-01-02", "15:04"

// periodParams give the two ends of a period, each as a date and, if wanted, a time of day.
var periodParams = []string{"since", "since_time", "until", "until_time"}

// filters are what a list was asked to keep to, and the form that asks.
type filters struct {
	Search, State, Agent, Requester, Subject, Op, Session string
	Since, Until                                          time.Time
	ByEnd                                                 bool // the period is that in which an intent ended, and not that of its proposal

	Path   string
	Typed  url.Values // the same, as in the form. It has only those that are set.
	States []string   // to choose from
	offers []string
}

// filters reads those that a page offers, and the period. With an error it still returns what was typed.
func (v *pageRequest) filters(path string, offers ...string) (*filters, error) {
	f := &filters{Path: path, Typed: url.Values{}, offers: offers}
	for _, name := range slices.Concat(offers, periodParams) {
		if value := strings.TrimSpace(v.Param(name)); value != "" {
			f.Typed.Set(name, value)
		}
	}
	get := f.Typed.Get
	f.Search, f.State, f.Agent, f.Requester = get("search"), get("state"), get("agent"), get("requester")
	f.Subject, f.Op, f.Session, f.ByEnd = get("subject"), get("op"), typedID(get("session")), get("by") == "end"
	since, badStart := timeOf(get("since"), get("since_time"), 0)
	until, badEnd := timeOf(get("until"), get("until_time"), 24*time.Hour)
	if f.Since, f.Until = since, until; !until.IsZero() && !since.Before(until) {
		return f, problem(http.StatusBadRequest, "The period must end after it begins.")
	}
	return f, cmp.Or(badStart, badEnd)
}

// timeOf reads a date and a time of day in UTC. Without the latter, it is the day's start plus otherwise.
func timeOf(date, clock string, otherwise time.Duration) (time.Time, error) {
	if date == "" && clock == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(dateLayout+" "+clockLayout, date+" "+cmp.Or(clock, "00:00"))
	switch {
	case date == "":
		return time.Time{}, problem(http.StatusBadRequest, fmt.Sprintf("Give a date with the time %s.", clock))
	case err != nil || t.IsZero():
		return time.Time{}, problem(http.StatusBadRequest, fmt.Sprintf("“%s” is not a date such as 2026-03-14, with or without a time such as 09:30.", strings.TrimSpace(date+" "+clock)))
	case clock == "":
		return t.Add(otherwise), nil
	}
	return t, nil
}

// endedBetween returns the address of the intents that ended in a period, in one state or for "" in any.
func endedBetween(since, until time.Time, state string) string {
	query := url.Values{"by": {"end"}}
	for name, t := range map[string]time.Time{"since": since.UTC(), "until": until.UTC()} {
		query.Set(name, t.Format(dateLayout))
		query.Set(name+"_time", t.Format(clockLayout))
	}
	if state != "" {
		query.Set("state", state)
	}
	return address("/intents", query)
}

// Offers reports whether the form has a field.
func (f *filters) Offers(name string) bool { return slices.Contains(f.offers, name) }

// Any reports whether a filter is set.
func (f *filters) Any() bool { return len(f.Typed) > 0 }

// Beyond reports whether a filter other than the search is set.
func (f *filters) Beyond() bool { return len(f.Typed) > 1 || f.Any() && f.Search == "" }

// name has the form show a subject by its id, and links go by its ref, if a row tells which goes with which.
func (f *filters) name(subjects []client.Subject) {
	for _, s := range subjects {
		if f.Subject != "" && (s.Ref == f.Subject || s.ID == f.Subject) && s.ID != erasedText {
			f.Subject = s.Ref
			f.Typed.Set("subject", cmp.Or(s.ID, s.Ref))
		}
	}
}

// erasedText is what the API has in place of an erased subject's id.
const erasedText = "[erased]"

// Undo returns the address at which all that passes the filters is undone, or "" if an undo cannot choose just that.
func (f *filters) Undo() string {
	if f.Subject == "" && f.Requester == "" && f.Since.IsZero() || f.State+f.Agent+f.Op+f.Session != "" || f.ByEnd {
		return ""
	}
	query := maps.Clone(f.Typed)
	if f.Subject != "" {
		query.Set("subject", f.Subject)
	}
	return address("/undo", query)
}
