package consumer

import (
	"context"
	"slices"
	"testing"

	"example.com/amends/events"
	"example.com/amends/internal/core/rules"
	"example.com/amends/streams"
)

// A staleEnv is that of a writer of epoch 1, which has a call open at every position.
type staleEnv struct{ Env }

func (staleEnv) Job(intent string, taskPosition uint64) (rules.Job, bool) {
	return rules.Job{TaskID: rules.TaskID{Intent: intent, TaskPosition: taskPosition}, Task: rules.TaskCall, Epoch: 1}, true
}

func TestOnlyItsOwnEpochAndKindsStartATask(t *testing.T) {
	frame := func(epoch, position uint64, kind string) streams.Batch {
		return streams.Batch{Head: events.Head{Epoch: epoch}, Events: []events.Stored{{Event: events.Event{Position: position}, Kind: kind}}}
	}
	frames := []streams.Batch{frame(1, 1, "step.prepared"), frame(1, 2, "step.applied"), frame(2, 3, "step.prepared")}
	performed := make(chan uint64, len(frames))
	c := Consumer{Kinds: []string{"step.prepared"}, Tasks: []rules.Task{rules.TaskCall}, Perform: func(_ context.Context, job rules.Job) rules.Command {
		performed <- job.TaskPosition
		return nil
	}}
	err := Set{c}.Run(t.Context(), func(_ context.Context, each func(streams.Batch) error) error {
		for _, b := range frames {
			if err := each(b); err != nil {
				return err
			}
		}
		return nil
	}, staleEnv{})
	close(performed)
	var turns []uint64
	for taskPosition := range performed {
		turns = append(turns, taskPosition)
	}
	if err != nil || !slices.Equal(turns, []uint64{1}) {
		t.Errorf("performed %v (%v), want only position 1", turns, err)
	}
}
