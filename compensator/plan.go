package compensator

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"slices"

	"example.com/amends/events"
	"example.com/amends/internal/consumer"
	"example.com/amends/internal/resource"
	"example.com/amends/internal/rules"
	"example.com/amends/projector"
)

const (
	undoStepsMax      = 1_000_000
	agentUndoStepsMax = 10 * rules.StepsMax // its budget shares go in one event
	chunkSteps        = 500                 // of a plan, in one event
	chunkBytes        = 256 << 10
	locksMax          = 1000 // past it an undo locks whole collections, folders or targets
)

// claims is the pseudo-target under which an undo locks each intent that it
// takes back, so that two undos cannot both claim a step that has no resources.
const claims = "@undo"

// A planner turns a selection into an undo's steps, one at a time, so that its
// memory does not grow with their values.
type planner struct {
	v       *projector.View
	desk    consumer.Desk
	undo    events.Undo
	session string // of the agent who asked, if one did
	checker *checker
	judge   *judge

	plan  rules.Plan
	steps int
	hash  hash.Hash
	locks map[string]bool
	depth int // locks are cut to this many segments; 0 for all
}

func newPlanner(v *projector.View, desk consumer.Desk, u events.Undo, session string) *planner {
	return &planner{
		v: v, desk: desk, undo: u, session: session, checker: newChecker(v, desk, ""), judge: newJudge(v, desk, session),
		plan: rules.Plan{Catalog: v.Tenant().Catalog}, hash: sha256.New(), locks: map[string]bool{},
	}
}

// run hands over each step with the one that it takes back. An *events.Failure is a refusal.
func (p *planner) run(ctx context.Context, owner rules.Owner, emit func(events.UndoStep, done) error) error {
	s, err := choose(p.v, owner, p.undo)
	if err != nil {
		return err
	}
	limit := undoStepsMax
	if p.session != "" {
		limit = agentUndoStepsMax
	}
	var failed error
	err = s.steps(func(d done) bool {
		if p.steps++; p.steps > limit {
			failed = problem("too_large", "this undo has more than %d steps; undo the newest intents first", limit)
			return false
		}
		var step events.UndoStep
		if step, failed = p.step(ctx, d); failed == nil {
			failed = emit(step, d)
		}
		return failed == nil
	})
	switch err = cmp.Or(err, failed); {
	case err != nil:
		return err
	case p.steps == 0 && p.undo.Savepoint == "":
		return problem(rules.CodeConflict, "%s", nothingLeft(p.v, p.undo).Message)
	case len(p.plan.Asks) > 0 && p.steps > rules.StepsMax:
		return problem("too_large", "this undo needs approval, and an approver is shown at most %d steps; undo less at once", rules.StepsMax)
	}
	p.plan.Fingerprint, p.plan.Locks = hex.EncodeToString(p.hash.Sum(nil)), slices.Sorted(maps.Keys(p.locks))
	return nil
}

func (p *planner) step(ctx context.Context, d done) (events.UndoStep, error) {
	step := events.UndoStep{Undoes: d.id()}
	step.Calls, step.Kept = p.inverses(d)
	if step.Kept == nil && p.undo.OnConflict == rules.OnConflictKeep {
		conflicts, err := p.checker.laterWrites(d)
		if err != nil {
			return step, err
		}
		if len(conflicts) > 0 {
			step.Calls, step.Kept, step.Conflicts = nil, rules.Conflicted(conflicts), conflicts[:1]
		}
	}
	fmt.Fprintf(p.hash, "%s %d %t\n", d.in.ID, d.n, step.Kept != nil)
	if step.Kept != nil {
		return step, nil //nolint:nilerr // a kept step is part of the plan
	}
	p.checker.takeBack(d)
	p.lock(resource.Join(claims, d.in.ID))
	step.Resources = slices.Concat(d.st.Resources, d.st.Forward.Resources)
	for _, name := range step.Resources {
		p.lock(name)
	}
	for _, call := range step.Calls {
		fmt.Fprintf(p.hash, "%s %s\n", call.Op, call.Args.JSON)
	}
	return step, p.judge.step(ctx, &p.plan, p.steps, d, step.Calls)
}

func (p *planner) inverses(d done) (calls []events.Call, kept *events.Failure) {
	works := d.works(p.v)
	if !d.st.Stands() || d.st.Undoes == nil && d.st.PartlyUnwound() {
		return nil, problem(rules.CodeUnknown, "it is not known how much of it stands (%s), so it is left to a person", d.st.Kept.Message)
	}
	for _, w := range slices.Backward(works) {
		if w.Capability.BuiltIn && len(works) > 1 {
			return nil, problem(rules.CodeIrreversible, "an inverse of several calls that includes %s cannot itself be undone", w.Op)
		}
		more, why := inverse(w, p.desk.Vault())
		if why != nil {
			return nil, why
		}
		calls = append(calls, more...)
	}
	return calls, nil
}

func (p *planner) lock(name string) {
	p.locks[cut(name, p.depth)] = true
	for len(p.locks) > locksMax && p.depth != 1 {
		p.depth = cmp.Or(p.depth, 3) - 1
		coarser := map[string]bool{}
		for name := range p.locks {
			coarser[cut(name, p.depth)] = true
		}
		p.locks = coarser
	}
}

func cut(name string, depth int) string {
	if resource.Covers(claims, name) && depth > 0 {
		return claims
	}
	for ancestor := range resource.Ancestors(name) {
		if depth--; depth == 0 {
			return ancestor
		}
	}
	return name
}

func planUndo(ctx context.Context, desk viewDesk, ticket rules.Ticket) rules.Command {
	report := rules.UndoReport{Ticket: ticket}
	var chunk []events.UndoStep
	size := 0
	send := func() (err error) {
		if len(chunk) > 0 {
			_, err = desk.Do(ctx, rules.UndoSteps{Ticket: ticket, Steps: chunk})
		}
		chunk, size = nil, 0
		return err
	}
	err := desk.View(ctx, func(v *projector.View) error {
		in := v.Intent(ticket.Intent)
		p := newPlanner(v, desk, *in.Undo, in.Session)
		err := p.run(ctx, in.Owner, func(step events.UndoStep, _ done) error {
			size += sizeOf(step.Calls)
			if chunk = append(chunk, step); len(chunk) < chunkSteps && size < chunkBytes {
				return nil
			}
			return send()
		})
		report.Plan = p.plan
		return cmp.Or(err, send())
	})
	if err != nil {
		report.Plan.Refusal, _ = consumer.Failure(err)
	}
	return report
}
