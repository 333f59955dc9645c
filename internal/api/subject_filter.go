package api

import (
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/projector"
)

// shownStepsMax bounds the steps in which a subject's id is looked for.
const shownStepsMax = 5000

// subjectRef returns what a list is filtered by, for a subject's id or ref. An id that is a secret finds nobody,
// or a filter would confirm a guess at it. But an operator must be able to find whom to erase.
func (r *request) subjectRef(v *projector.View, subject string) string {
	ref := v.SubjectRef(subject)
	if ref == subject || ref == projector.UnknownSubject || r.by.Role == operator || showsID(v, ref) {
		return ref
	}
	return projector.UnknownSubject
}

// showsID reports whether one of a subject's latest steps, or else one of their sessions, shows their id.
func showsID(v *projector.View, ref string) (shown bool) {
	left, found := shownStepsMax, false
	_ = v.Intents(projector.Filter{Subject: ref, Newest: true}, func(in *rules.Intent) bool { // a failure hides the id
		for n := 1; in.Undo == nil && n <= in.Steps && !shown; n++ {
			if left--; v.IsAbout(events.StepID{Intent: in.ID, Step: n}, ref) {
				found, shown = true, listsID(v.Step(in, n).Subjects, ref)
			}
		}
		return !shown && left > 0
	})
	if found {
		return shown
	}
	sessions, _ := v.SessionsAbout(ref)
	return slices.ContainsFunc(sessions, func(id string) bool {
		s := v.Session(id)
		return s != nil && listsID(s.Opened.Subjects, ref)
	})
}

// listsID reports whether a list has a subject's id. One for whom it had no room counts as those in it do.
func listsID(listed []events.Subject, ref string) bool {
	if i := slices.IndexFunc(listed, func(s events.Subject) bool { return s.Ref == ref }); i >= 0 && i < rules.ListedSubjectsMax {
		return listed[i].ID != ""
	}
	return len(listed) >= rules.ListedSubjectsMax && !slices.ContainsFunc(listed[:rules.ListedSubjectsMax], func(s events.Subject) bool { return s.ID == "" })
}
