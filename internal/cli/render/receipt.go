package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"example.com/amends/client"
	"example.com/amends/internal/core/authority"
	"example.com/amends/internal/core/rules"
)

const (
	stepIndent = "       "
	abridged   = "(the largest values are left out; `amends export` has them all)"
)

// Receipt prints what became of an intent, and what to do next. With detail it
// adds each step's arguments and result, and the timeline.
func (p Printer) Receipt(r *client.Receipt, detail bool) {
	p.heading(r, detail)
	opWidth := 0
	for _, step := range r.Steps {
		opWidth = max(opWidth, len(step.Op))
	}
	for i, step := range r.Steps {
		p.stepLine(i+1, step, opWidth)
		p.step(r, i+1, step, detail)
	}
	if more := r.StepsTotal - len(r.Steps); more > 0 {
		p.Line("  … and %s more", Count(more, "step"))
	}
	p.changeSet(r)
	p.notUndone(r)
	p.conflicts(r.Conflicts)
	p.totals(r)
	p.quorums(r.Approval)
	if detail && len(r.Timeline) > 0 {
		p.Line("timeline:")
		p.Timeline(r.Timeline)
	}
	if r.Abridged {
		p.Line("%s", abridged)
	}
	p.outcome(r)
	p.blocks("", r.Blocks)
	p.onward(r)
}

func (p Printer) heading(r *client.Receipt, detail bool) {
	switch {
	case !r.DryRun:
		p.Line("intent %s: %s", r.ID, r.State)
	case r.State == client.StateRefused:
		p.Line("dry run: this would be refused")
	case r.Approval != nil:
		p.Line("dry run: this would wait for approval; nothing has changed")
	default:
		p.Line("dry run: this would run; nothing has changed")
	}
	if detail || r.Approval != nil {
		p.fields(
			[]string{"  note", r.Note}, []string{"  key", r.Key}, []string{"  agent", r.Agent},
			[]string{"  requester", r.Requester}, []string{"  session", r.Session}, []string{"  approved by", cmp.Or(approvedBy(r.Approvals), r.Approver)},
			[]string{"  if idle", ifIdle(r)},
			[]string{"  undoes", brief(strings.Join(r.Undoes, " "))}, []string{"  undone by", strings.Join(r.UndoneBy, " ")})
	}
}

// blocks names the intents that wait for one's locks.
func (p Printer) blocks(indent string, intents []string) {
	if len(intents) > 0 {
		p.Line("%swaiting for its locks: %s", indent, brief(strings.Join(intents, " ")))
	}
}

func (p Printer) stepLine(n int, s client.StepReceipt, opWidth int) {
	p.Line("%4d.  %-*s  %s", n, opWidth, s.Op, join("  ", stepState(s), brief(strings.Join(s.Resources, " "))))
}

func stepState(s client.StepReceipt) string {
	state := s.State
	if s.Skipped != nil && s.State != client.StepSkipped && s.State != client.StepRefused {
		state += ", skipped"
	}
	if s.Restored {
		state += ", prior state read back"
	}
	if s.UndoneBy != nil {
		state += ", undone by " + s.UndoneBy.Intent
	}
	if s.Undoes != nil {
		state += fmt.Sprintf(", undoes step %d of %s", s.Undoes.Step, s.Undoes.Intent)
	}
	return state
}

// step prints what stands below a step's own line.
func (p Printer) step(r *client.Receipt, n int, s client.StepReceipt, detail bool) {
	cut, judged := brief, r.Approval != nil || r.DryRun
	if judged {
		cut = whole
	}
	if detail || judged {
		p.terms(r, n, s, cut)
	}
	if p.tables(r, s.Tables); len(s.Tables) > 0 {
		s.Changes = nil
	}
	for _, change := range s.Changes {
		p.Line("%s%s", stepIndent, change.Resource)
		p.diff(stepIndent+"  ", change.Before, change.After, cut)
	}
	if detail && !absent(s.Result) {
		p.Line("%sresult: %s", stepIndent, brief(string(s.Result)))
	}
	if s.State == client.StepHeld {
		p.Line("%sheld until the commit: %s", stepIndent, s.Held)
	}
	if s.Unseen != 0 && detail {
		p.Line("%sit does not show the change of step %d, which was held", stepIndent, s.Unseen)
	}
	if s.Refusal != nil {
		p.Line("%srefusal: %s", stepIndent, failure(s.Refusal))
	} else if s.Error != nil {
		p.Line("%serror: %s", stepIndent, failure(s.Error))
	}
	p.callKeys(s)
}

// callKeys prints what to look for at the target, for a step's calls whose outcome is unknown.
func (p Printer) callKeys(s client.StepReceipt) {
	calls := s.Calls
	if s.Undoes == nil {
		calls = append([]client.Call{{Op: s.Op, CallKey: s.CallKey}}, s.Inverse...)
	}
	for _, call := range calls {
		if call.CallKey != "" {
			p.Line("%sat the target, %s has the key %s", stepIndent, call.Op, call.CallKey)
		}
	}
}

// terms prints what a step asks for, and its way back.
func (p Printer) terms(r *client.Receipt, n int, s client.StepReceipt, cut func(string) string) {
	args, preview := s.Args, s.Preview
	if a := r.Approval; a != nil {
		if a.Step == n && len(a.Args) > 0 {
			args = a.Args
		}
		for _, ask := range a.Asks {
			if ask.Step != n {
				continue
			}
			if why, own := rules.WhyAsked(ask.Rule); own {
				p.Line("%sneeds approval, by the rule %q", stepIndent, ask.Rule)
			} else {
				p.Line("%sneeds approval, because %s", stepIndent, why)
			}
		}
		for _, shown := range a.Previews {
			if shown.Step == n {
				preview = &shown
			}
		}
	}
	if len(args) > 0 && len(s.Changes) == 0 {
		p.Line("%sargs: %s", stepIndent, cut(string(args)))
	}
	for _, waits := range r.Unjudged {
		if waits.Step == n && waits.Rule == authority.RuleIrreversible {
			p.Line("%snot judged yet: whether it can be undone, which needs a value from the run", stepIndent)
		} else if waits.Step == n {
			p.Line("%snot judged yet: the rule %q, which needs a value from the run", stepIndent, waits.Rule)
		}
	}
	for _, to := range sortedKeys(s.Bind) {
		p.Line("%sbind: %s from %s", stepIndent, to, s.Bind[to])
	}
	if preview != nil && len(s.Changes)+len(s.Tables) == 0 {
		p.Line("%spreview:", stepIndent)
		p.diff(stepIndent+"  ", preview.Before, preview.After, cut)
	}
	for _, call := range s.Calls[min(1, len(s.Calls)):] {
		p.Line("%sthen: %s %s", stepIndent, call.Op, cut(string(call.Args)))
	}
	switch {
	case s.CannotUndo == "":
	case s.Class == "irreversible":
		p.Line("%sCANNOT BE UNDONE: %s", stepIndent, s.CannotUndo)
	case s.State != client.StepApplied:
		p.Line("%sit can be undone, unless it finds this: %s", stepIndent, s.CannotUndo)
	}
	for _, call := range s.Inverse {
		p.Line("%sinverse: %s", stepIndent, join(", ", call.Op, call.State, failure(call.Error)))
	}
}

func (p Printer) notUndone(r *client.Receipt) {
	for _, left := range r.NotUndone {
		step := "step " + strconv.Itoa(left.Step)
		if left.Undoes != nil {
			step = fmt.Sprintf("step %d of %s", left.Undoes.Step, left.Undoes.Intent)
		}
		p.Line("NOT UNDONE: %s, %s: %s", step, left.Op, left.Reason)
	}
	if more := r.NotUndoneTotal - len(r.NotUndone); more > 0 {
		p.Line("NOT UNDONE: %s more", Count(more, "step"))
	}
}

func (p Printer) conflicts(conflicts []client.Conflict) {
	value := func(v []byte) string { return cmp.Or(brief(string(v)), "(none)") }
	for _, c := range conflicts {
		by := "outside Amends"
		if c.By != "" {
			by = "by intent " + c.By
		}
		if c.Unforceable {
			by += "; force cannot override this"
		}
		p.Line("conflict: %s, changed %s", join(" ", c.Resource, c.Field), by)
		p.fields([]string{"  the step found", value(c.Before)}, []string{"  the step left", value(c.After)},
			[]string{"  now", value(c.Now)}, []string{"  note", c.Note})
	}
}

// Timeline prints events in their order.
func (p Printer) Timeline(moments []client.Moment) {
	var rows [][]string
	for _, m := range moments {
		var step, actor string
		if m.Step > 0 {
			step = "step " + strconv.Itoa(m.Step)
		}
		if m.Inverse > 0 {
			step += ", inverse " + strconv.Itoa(m.Inverse)
		}
		if m.Actor != "" {
			actor = "by " + rules.ActorInWords(m.Actor)
		}
		rows = append(rows, []string{"  " + m.Time.UTC().Format("2006-01-02 15:04:05.000Z"), m.Kind, step, join(": ", actor, brief(m.Note))})
	}
	p.table(rows)
}

func (p Printer) outcome(r *client.Receipt) {
	why := cmp.Or(r.Stuck, r.Refusal, r.Cause)
	if r.Happened != "" && (!r.DryRun || r.Final()) { // the heading has said it
		p.Line("%s", strings.Replace(r.Happened, ": see not_undone.", ": see NOT UNDONE above.", 1))
	}
	if why != nil && !strings.Contains(r.Happened, why.Message) {
		p.Line("why: %s", failure(why))
	}
}

// onward prints the commands that move an intent on, if it needs any.
func (p Printer) onward(r *client.Receipt) {
	switch resume, held := resumeIn(strings.TrimPrefix(r.Next, r.Happened+" Next: ")); {
	case held:
		p.Next("%s", resume)
	case r.Dismissable:
		p.Next("dismiss %s", r.ID)
	case r.DryRun || r.Final():
	case r.Approval != nil:
		p.Next("approve %s --plan-hash %s", r.ID, r.Approval.PlanHash)
		p.Line("  or: amends deny %s --reason TEXT%s", r.ID, p.Flags)
	case r.NeedsTool != "":
		p.Line("next: run the program that has the tool %s", r.NeedsTool)
		p.Line("  or, if it is gone for good: amends resolve %s --as DECISION%s", r.ID, p.Flags)
		p.Line("  where DECISION is one of: %s", strings.Join(r.Resolutions, ", "))
	case len(r.Ways) > 0:
		p.ways(r)
	case len(r.Resolutions) > 0:
		p.resolve(r.ID, r.Resolutions)
	case AtRest(r):
		p.Next("commit %s", r.ID)
		p.Line("  or: amends cancel %s%s", r.ID, p.Flags)
	default:
		p.Next("show %s --wait 90s", r.ID)
	}
}

// resumeIn returns the arguments of a next command that lifts a halt.
func resumeIn(command string) (args string, ok bool) {
	return strings.TrimPrefix(command, "amends "), strings.HasPrefix(command, "amends resume")
}

// ways prints each decision with what it would send.
func (p Printer) ways(r *client.Receipt) {
	p.Next("resolve %s --as DECISION --plan-hash HASH --reason TEXT", r.ID)
	p.Line("  where DECISION is one of: %s", strings.Join(r.Resolutions, ", "))
	for _, way := range r.Ways {
		result := map[string]string{rules.ResultOptional: " [--result JSON]", rules.ResultRequired: " --result JSON"}[way.Result]
		p.Line("  --as %s --plan-hash %s%s", way.As, way.PlanHash, result)
		p.Line("      %s. %s", way.Label, way.Meaning)
	}
}

// resolve leaves the decision blank, so that pasting the line decides nothing.
func (p Printer) resolve(intent string, decisions []string) {
	p.Next("resolve %s --as DECISION --reason TEXT", intent)
	p.Line("  where DECISION is one of: %s", strings.Join(decisions, ", "))
}

func failure(f *client.Failure) string {
	if f == nil {
		return ""
	}
	if _, own := rules.WhyAsked(f.Rule); own && f.Rule != "" {
		return fmt.Sprintf("%s (%s, rule %q)", f.Message, f.Code, f.Rule)
	}
	return fmt.Sprintf("%s (%s)", f.Message, f.Code)
}
