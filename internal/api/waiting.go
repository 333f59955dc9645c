package api

import (
	"fmt"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/base/clock"
	"example.com/amends/internal/core/rules"
)

// locksShownMax bounds the resources that a receipt says an intent waits for.
const locksShownMax = 3

// waiting says what holds up a live intent that needs no person, or "" if it is at work.
func (s situation) waiting() string {
	now := events.At(clock.Now())
	switch {
	case s.Task != "":
		return ""
	case len(s.Wanted) > 0:
		return "It waits for another intent to let go of " + someOf(s.Wanted) + "." + s.inTheWay()
	case now < s.UnwindAfter && (s.Phase == rules.Compensating || s.Undo != nil) && s.At.Stage != rules.StageSettle:
		return fmt.Sprintf("Nothing is taken back before %s, because until then an attempt that was never answered may still land.", s.UnwindAfter)
	case now < s.fenced:
		return fmt.Sprintf("It holds %s until %s, because an earlier attempt that was never answered may still land on the same resource.", s.call(), s.fenced)
	case now >= s.At.NotBefore:
		return ""
	case s.At.InDoubt:
		return fmt.Sprintf("Its next try is at %s.", s.At.NotBefore)
	}
	return fmt.Sprintf("It backs off, and tries %s again at %s.", s.call(), s.At.NotBefore)
}

func (s situation) inTheWay() string {
	if s.behind == "" {
		return ""
	}
	return " Intent " + s.behind + " is in the way."
}

func someOf(resources []string) string {
	text := clip(strings.Join(resources[:min(len(resources), locksShownMax)], ", "), rowTextBytesMax)
	if more := len(resources) - locksShownMax; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// mayBeFenced reports whether an intent is idle before one of its calls.
func mayBeFenced(in *rules.Intent) bool {
	return !in.Final() && !in.NeedsPerson() && in.Task == "" && (in.At.Inverse > 0 || in.Undo == nil && in.Phase == rules.Running) &&
		in.At.Stage == rules.StageStart && in.At.Step >= 1 && in.At.Step <= in.Steps
}
