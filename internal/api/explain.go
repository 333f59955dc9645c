package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/target"
)

// A situation is what it takes to say in words where an intent stands.
type situation struct {
	*rules.Intent
	step    *rules.Step // the one in focus, if there is one
	held    *rules.Halt // that it waits for
	fenced  events.Time // until when an earlier attempt may land on what it is about to change
	behind  string      // the intent whose lock it waits for
	quorums []rules.Standing
	dryRun  bool
}

// callAt returns one of a step's calls, or an empty one if it has no such call.
func callAt(st *rules.Step, inverse int) *rules.CallState {
	if st == nil || inverse > len(st.Inverses) {
		return &rules.CallState{}
	}
	return st.CallState(inverse)
}

// inFocus returns the call that the intent is at, or else the first that its step has.
func (s situation) inFocus() *rules.CallState {
	for _, inverse := range []int{s.At.Inverse, 0} {
		if call := callAt(s.step, inverse); call.Op != "" {
			return call
		}
	}
	return callAt(s.step, 1)
}

func (s situation) op() string { return s.inFocus().Op }

// call names the call in focus.
func (s situation) call() string {
	switch {
	case s.Undo == nil && s.At.Inverse > 0 && callAt(s.step, s.At.Inverse).Op != "":
		return fmt.Sprintf("the inverse (%s) of step %d", s.op(), s.Focus())
	case s.Undo == nil && s.At.Inverse > 0:
		return fmt.Sprintf("the inverse of step %d (%s)", s.Focus(), s.op())
	case s.op() == "":
		return fmt.Sprintf("step %d", s.Focus())
	}
	return fmt.Sprintf("step %d (%s)", s.Focus(), s.op())
}

func (s situation) resolutions() []string {
	if !s.Restored && (s.step == nil && s.Stuck == nil || s.Task == rules.TaskCall) {
		return nil
	}
	return s.Resolutions(s.step)
}

// explain says what happened, and which command comes next, if any. A command
// holds only ids and names from the catalog, so it is safe to paste.
func (s situation) explain() (happened, command string) {
	happened, command = s.stand()
	if needed := rules.StillNeeded(s.quorums); needed != "" {
		happened += " It needs " + needed + "."
	}
	return happened, command
}

func (s situation) stand() (happened, command string) {
	show := "amends show " + s.ID + " --wait 30s"
	switch {
	case s.Phase == rules.Refused:
		return "Refused, and nothing ran: " + sentence(s.Refusal), ""
	case s.dryRun && s.Approval != nil:
		return fmt.Sprintf("Dry run: nothing ran. A person would have to approve %s, because %s.", s.call(), s.whyAsked()), ""
	case s.dryRun:
		return "Dry run: nothing ran. The plan passes the checks that can be made beforehand.", ""
	case s.Final() && s.Disputed != nil:
		return strings.TrimSpace(fmt.Sprintf("Its process reported on a call of step %d after that attempt had been given up, so the target may have an effect "+
			"that this receipt does not show: look at it. %s", s.Disputed.Step, s.ending())), s.dismissCommand()
	case s.Final():
		return s.ending(), s.dismissCommand()
	case s.Restored:
		return "It was live when the backup that this ledger came from was made, so it may have gone further. Look at its targets.", s.resolveCommand()
	case s.Stuck != nil && s.Focus() == 0:
		return fmt.Sprintf("Stuck, until an operator decides: %s Step %d cannot be undone, so nothing is taken back unasked.",
			sentence(&s.Stuck.Cause), s.NoReturn), s.resolveCommand()
	case s.Stuck != nil && s.NoReturn > 0 && s.Phase == rules.Running:
		return fmt.Sprintf("Stuck at %s, until an operator decides: %s Step %d cannot be undone, so nothing is taken back unasked.",
			s.call(), sentence(&s.Stuck.Cause), s.NoReturn), s.resolveCommand()
	case s.Stuck != nil:
		return fmt.Sprintf("Stuck at %s, until an operator decides: %s", s.call(), sentence(&s.Stuck.Cause)), s.resolveCommand()
	case s.At.Person:
		return s.doubt() + " Only a person can tell: look at the target, and do not send it again under a new key.", s.resolveCommand()
	case s.held != nil:
		return s.halted()
	case s.AwaitsProcess():
		return fmt.Sprintf("It waits, with %s, because %s It goes on as soon as one connects.", s.call(), sentence(s.At.Why)), show
	case s.At.Stalled && !s.At.InDoubt && s.lacksCredential():
		return strings.TrimSpace(s.outage() + " Someone must replace the target's credential, and it then goes on by itself. " + s.waiting()), show
	case s.At.Stalled && !s.At.InDoubt:
		return strings.TrimSpace(s.outage() + " Amends goes on trying, and needs nobody. " + s.waiting()), show
	case s.At.InDoubt:
		return strings.TrimSpace(s.doubt() + " Amends is finding out; do not send it again under a new key. " + s.waiting()), show
	case s.Approval != nil && s.Open.Released && s.ReadAhead:
		return fmt.Sprintf("Its commit waits for a person's approval of %s, by %s, because %s.", s.call(), s.Approval.Expires, s.whyAsked()), s.approveCommand()
	case s.Approval != nil:
		if why, own := rules.WhyAsked(s.Approval.Asks[0].Rule); !own {
			return fmt.Sprintf("It waits for a person's approval of %s, by %s, because %s.", s.call(), s.Approval.Expires, why), s.approveCommand()
		}
		return fmt.Sprintf("The rule %q asks for a person's approval of %s, by %s.", s.Approval.Asks[0].Rule, s.call(), s.Approval.Expires),
			s.approveCommand()
	case s.Undo != nil && s.Cancelled():
		return s.stopped() + " " + cmp.Or(s.waiting(), "It finishes the step that it has begun, and leaves the rest."), show
	case s.why() != nil:
		return s.stopped() + " " + cmp.Or(s.waiting(), "Taking back its steps has not finished."), show
	case s.Phase == rules.Authorized && len(s.Locks)+len(s.Shared) > 0:
		return "Nothing has run yet: it waits for its locks, on " + someOf(slices.Concat(s.Locks, s.Shared)) + "." + s.inTheWay(), show
	case s.Phase == rules.Authorized:
		return "Nothing has run yet: it waits for its locks.", show
	case s.AtRest():
		return s.open(), "amends commit " + s.ID + "  # or: amends cancel " + s.ID
	case s.At.Delayed && s.At.Stage == rules.StageStart && s.At.Tries == 0 && s.fenced == 0:
		return fmt.Sprintf("There is time to cancel %s, which is delayed until %s.", s.call(), s.At.NotBefore), show + "  # or: amends cancel " + s.ID
	}
	return cmp.Or(s.waiting(), "It has not ended yet."), show
}

func (s situation) whyAsked() string {
	why, _ := rules.WhyAsked(s.Approval.Asks[0].Rule)
	return why
}

func (s situation) dismissCommand() string {
	if !s.Dismissable() {
		return ""
	}
	return "amends dismiss " + s.ID + "  # once you have seen to it"
}

func (s situation) approveCommand() string {
	return fmt.Sprintf("amends approve %s --plan-hash %s  # or: amends deny %s", s.ID, s.Approval.PlanHash, s.ID)
}

func (s situation) open() string {
	text := "It is open, and waits for its agent's next step or its commit."
	if s.Open.Held > 0 {
		text += fmt.Sprintf(" The commit runs the %d of its steps that are held.", s.Open.Held)
	}
	return text
}

func withCommand(happened, command string) string {
	if command == "" {
		return happened
	}
	return happened + " Next: " + command
}

func (s situation) halted() (happened, command string) {
	scope, what := s.held.Scope, "it"
	if s.Focus() > 0 {
		what = s.call()
	}
	switch command = "amends resume"; {
	case scope.Target != "":
		command += " --target " + scope.Target
	case scope.Agent != "":
		command += " --agent " + scope.Agent
	case scope.Session != "":
		command += " --session " + scope.Session
	}
	return fmt.Sprintf("T%s is halted, and %s waits for it.", rules.DescribeScope(scope)[1:], what), fmt.Sprintf("%s --position %d", command, s.held.Position)
}

func (s situation) lacksCredential() bool {
	why := callAt(s.step, s.At.Inverse).Error
	return why != nil && why.Code == target.CodeUnauthorized
}

func (s situation) outage() string {
	text := "The target has not taken " + s.call()
	if s.At.Stage == rules.StageCheck {
		return "The effect of " + s.call() + " has not been read back."
	}
	if why := callAt(s.step, s.At.Inverse).Error; why != nil {
		return text + ": " + sentence(why)
	}
	return text + "."
}

func (s situation) ending() string {
	kept := fmt.Sprintf("%d of its steps could not be taken back: see not_undone.", s.Kept)
	switch {
	case s.Phase == rules.Aborted:
		return s.stopped() + " Nothing was changed."
	case s.Phase == rules.Compensated:
		return s.stopped() + " Every step that had applied was compensated."
	case s.Phase == rules.Partial && s.Undo != nil:
		return fmt.Sprintf("The undo took back %d of %d steps, and left the rest: see not_undone.", s.Unwound, s.Steps)
	case s.Phase == rules.Partial && s.why() == nil && s.Skipped > 0:
		return fmt.Sprintf("It went on to its end, and left the outcome of %d of its steps unknown: see not_undone.", s.Kept)
	case s.Phase == rules.Partial:
		return s.stopped() + " " + kept
	case s.Skipped > 0:
		return fmt.Sprintf("It committed without %d of its %d steps.", s.Skipped, s.Steps)
	case s.Refused > 0:
		return fmt.Sprintf("It committed without the %d of its %d steps that were refused.", s.Refused, s.Steps)
	}
	return ""
}

func (s situation) why() *events.Failure {
	if s.Phase == rules.Committed {
		return nil // past its point of no return, a stop that came during its last step changed nothing
	}
	return cmp.Or(s.Failed, s.Cause, s.Stop)
}

func (s situation) stopped() string {
	switch why := s.why(); {
	case why == nil:
		return "It stopped."
	case why.Step > 0:
		return fmt.Sprintf("It stopped at step %d: %s", why.Step, strings.TrimPrefix(sentence(why), fmt.Sprintf("step %d: ", why.Step)))
	default:
		return "It stopped: " + sentence(why)
	}
}

func (s situation) doubt() string {
	text := fmt.Sprintf("It is not known whether %s took effect", s.call())
	if why := callAt(s.step, s.At.Inverse).Error; why != nil {
		return text + ": " + sentence(why)
	}
	return text + "."
}

func (s situation) resolveCommand() string {
	ways := s.resolutions()
	switch {
	case len(ways) == 0:
		return "amends show " + s.ID
	case s.At.InDoubt, s.Restored, s.step == nil, s.step.PlanError != nil: // There is no likeliest answer to offer for pasting.
		return fmt.Sprintf("amends resolve %s --as HOW  # one of: %s", s.ID, strings.Join(ways, ", "))
	}
	return fmt.Sprintf("amends resolve %s --as %s  # or: %s", s.ID, ways[0], strings.Join(ways[1:], ", "))
}

func sentence(f *events.Failure) string {
	return strings.TrimRight(clip(f.Message, rowTextBytesMax), ". \n") + "."
}
