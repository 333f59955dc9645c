package notify

import (
	"github.com/rs/zerolog"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/target"
)

// A Need is something that starts to need a person. Like a Notice, it holds no value and no agent's text.
type Need struct {
	what, intent, next string
}

// NeedOf looks at an event that s has yet to apply.
func NeedOf(e *events.Event, s *rules.State) (_ Need, needed bool) {
	of := func(intent, what string) (Need, bool) { return Need{what, intent, "amends show " + intent}, true }
	switch b := e.Body.(type) {
	case *events.ApprovalRequested:
		return of(e.Intent, "an intent awaits approval")
	case *events.IntentStuck:
		return of(e.Intent, "an intent is stuck")
	case *events.StepStalled:
		return of(e.Intent, "an intent "+whyStalled(s, s.Intent(e.Intent)))
	case *events.StepReconciled:
		if b.Finding == events.FoundPerson {
			return of(e.Intent, "only a person can tell whether a call took effect")
		}
	case *events.IntentPartial:
		return of(e.Intent, "an intent has left something that it could not take back")
	case *events.IntentCommitted:
		if b.Skipped > 0 {
			return of(e.Intent, "an intent has committed without some of its steps")
		}
	case *events.AttentionRaised:
		return of(b.Intent, "a call was reported after it had been given up")
	case *events.HaltPlaced:
		if s.Halt(b.Scope) == nil {
			return Need{what: rules.DescribeScope(b.Scope) + " is halted until an operator resumes it", next: "amends status"}, true
		}
	}
	return Need{}, false
}

// whyStalled says what an intent waits for. An outage ends by itself, and a refused credential does not.
func whyStalled(s *rules.State, in *rules.Intent) string {
	if why := s.Step(in, in.At.Step).CallState(in.At.Inverse).Error; why != nil && why.Code == target.CodeUnauthorized {
		return "waits for someone to replace a credential that its target refuses"
	}
	return "waits for a target or a process that does not take its call"
}

// Log writes the need as one line.
func (n Need) Log(log zerolog.Logger) {
	line := log.Info().Bool("needs_person", true)
	if n.intent != "" {
		line = line.Str("intent", n.intent)
	}
	line.Str("next", n.next).Msg(n.what)
}
