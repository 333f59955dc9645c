package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
)

func TestAJobHoldsOnlyTheUndosOfRecordsThatFitOneReport(t *testing.T) {
	const steps, recordBytes = 100, 32 << 10
	r := newRig(t)
	apply := func(intent string, bodies ...events.Body) {
		for _, body := range bodies {
			if err := r.Apply(events.Event{Position: 1, Time: r.now, Intent: intent, Body: body}); err != nil {
				t.Fatal(err)
			}
		}
	}
	done, plan := &events.IntentProposed{Catalog: r.catalog.Version}, &events.UndoPlanned{}
	var applied []events.Body
	for n := 1; n <= steps; n++ {
		change := events.Change{Resource: fmt.Sprint("records/c/", n), After: events.Inline([]byte(strings.Repeat("1", recordBytes)))}
		done.Steps = append(done.Steps, events.Step{Op: "records.put", Class: events.Reversible})
		applied = append(applied, &events.StepApplied{Ref: events.Ref{Step: n}, Changes: []events.Change{change}})
		plan.Steps = append(plan.Steps, events.UndoStep{Undoes: events.StepID{Intent: "done", Step: n}, Calls: []events.Call{{Op: "records.restore"}}})
	}
	apply("done", done, &events.IntentStarted{})
	apply("done", append(applied, &events.IntentCommitted{})...)
	apply("undo", &events.IntentProposed{Undo: &events.Undo{Intent: "done"}}, plan, &events.IntentStarted{}, &events.UndoChecked{},
		&events.StepReading{Ref: events.Ref{Step: 1, Inverse: 1}})
	job, _ := r.Job("undo", 1, r.now)
	if got, want := len(job.Following), rules.FollowingBytesMax/recordBytes+1; got != want {
		t.Fatalf("%d calls follow, want %d", got, want)
	}
}
