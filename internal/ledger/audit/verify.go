package audit

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"example.com/amends/events"
	"example.com/amends/internal/ledger/overlay"
	"example.com/amends/internal/ledger/vault"
	"example.com/amends/projector"
	"example.com/amends/streams"
)

const (
	nextRestore = "keep a copy of the data folder, then put back a backup with `amends backup restore`"
	nextViews   = "stop the server, and run `amends rebuild`"
	nextEvents  = "stop the server, and run `amends rebuild --events`"
	nextKeys    = "stop the server and put the key back from a backup; or give its values up with `amends erase SESSION`"
	// A view that is ahead may be the only trace of frames that the ledger has lost.
	nextAhead = "keep a copy of the data folder: unless its parts come from different copies, the ledger has lost frames, and needs `amends backup restore`"
)

// Checks say what Verify compares a ledger with.
type Checks struct {
	Kept *SignedHead
	// Views reads a snapshot of a running ledger's views. If it is nil, their folder is read.
	Views func(func(*projector.View) error) error
	// FeedFault is what streams.CheckFeedFiles found, before the store was opened.
	FeedFault error
}

// A verifier reads the ledger once. All that it is compared with is pinned before
// that read begins, so under load nothing sound is ever ahead of it.
type verifier struct {
	Store
	Checks
	report *Report
	ledger *streams.Ledger
	saved  events.Head
	kept   keptHead
	source string
	seen   Seen
	blobs  int
	keys   *vault.KeyCheck
	views  viewCheck
	feed   feedCheck
}

// Verify checks a ledger's chain, events, blobs, keys, heads, views and EVENTS stream,
// and repairs none of them. Damage is in the Report; an error means that it could not tell.
func Verify(ctx context.Context, s Store, c Checks) (_ *Report, err error) {
	v := &verifier{Store: s, Checks: c, report: newReport(s.Tenant), kept: keptHead{SignedHead: c.Kept}, seen: Seen{}}
	scratch, release, err := s.takeScratch(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, release()) }()
	if v.saved, err = streams.ReadHead(s.HeadFile()); err != nil {
		message, next, _ := strings.Cut(err.Error(), "; ")
		v.report.add(Fault{Part: PartSavedHead, Message: message, Next: next})
	}
	// Without its head file, so that a broken chain is named where it breaks.
	if v.ledger, err = s.Streams.Ledger(ctx, s.Tenant, ""); err != nil {
		return v.report, v.ledgerFault(0, err)
	}
	defer v.ledger.Close()
	v.keys = vault.NewKeyCheck(s.KeysDir(), v.ledger)
	if v.views.scratch, err = projector.Open(scratch, nil, nil, s.Log); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, v.views.scratch.Close()) }()
	return v.report, v.withViews(func() error { return v.read(ctx) })
}

// withViews runs read with a snapshot of the views, if there are any to be had.
func (v *verifier) withViews(read func() error) (err error) {
	open := v.Views
	if open == nil {
		open = func(f func(*projector.View) error) error { return projector.Inspect(v.viewsDir(), v.Log, f) }
	}
	ran := false
	opening := open(func(view *projector.View) error {
		if view.Err() == nil {
			v.views.stored, ran = view, true
			err = read()
		}
		return nil
	})
	switch {
	case errors.Is(opening, projector.ErrNoViews):
		v.report.passed(PartViews, "%v; the next start builds them", opening)
	case errors.Is(opening, overlay.ErrUnreadable):
		v.report.add(Fault{Part: PartViews, Message: opening.Error(), Next: nextViews})
	case opening != nil:
		return opening
	}
	if !ran {
		return read()
	}
	return err
}

func (v *verifier) read(ctx context.Context) error {
	stop, err := v.openFeed(ctx)
	if err != nil {
		return err
	}
	defer stop()
	if err := v.compareViews(ctx, events.Head{}); err != nil {
		return err
	}
	r := v.report
	r.Head, err = v.ledger.Replay(ctx, events.Head{}, func(b streams.Batch) error { return v.frame(ctx, b) })
	if err == nil && r.Head.Seq == 0 {
		err = errEmpty
	}
	if err != nil {
		return v.ledgerFault(r.Head.Seq+1, err)
	}
	if v.saved.Seq > r.Head.Seq {
		r.add(Fault{Part: PartLedger, Frame: r.Head.Seq + 1, Next: nextRestore,
			Message: fmt.Sprintf("frame %d is missing: the ledger ends at frame %d, and its saved head is frame %d", r.Head.Seq+1, r.Head.Seq, v.saved.Seq)})
	} else if err := v.ledger.CheckNoneLost(); err != nil {
		return v.ledgerFault(r.Head.Seq+1, err)
	}
	r.passed(PartLedger, "%d events in %d frames, the last with the hash %s", r.Head.Position, r.Head.Seq, r.Head.Hash)
	r.passed(PartBlobs, "%d read", v.blobs)
	v.judgeKeys()
	if v.saved.Seq == 0 {
		r.passed(PartSavedHead, "there is none, so a lost end of the ledger would not show in it")
	} else if r.count(PartLedger) == 0 {
		r.passed(PartSavedHead, "the ledger holds frame %d", v.saved.Seq)
	}
	var public string
	if key, err := readKey(v.KeysDir()); err == nil {
		public = publicKey(key)
	}
	v.kept.judge(r, public)
	v.judgeViews()
	return v.judgeFeed()
}

func (v *verifier) judgeKeys() {
	for _, lost := range v.keys.Lost() {
		v.report.add(Fault{Part: PartKeys, Event: lost.Event, Next: nextKeys, Message: fmt.Sprintf(
			"keys/sessions/%s is missing or damaged, though its session was not erased; event %d needs it",
			strings.Join(lost.Sessions, " or "), lost.Event)})
	}
	v.report.passed(PartKeys, "%d sealed values opened", v.keys.Opened)
}

// ledgerFault reports err if it is damage, and otherwise returns it.
func (v *verifier) ledgerFault(frame uint64, err error) error {
	switch {
	case errors.Is(err, events.ErrTooNew):
		return fmt.Errorf("%w\nnext: verify it with the release that wrote it, or a later one", err)
	case !errors.Is(err, events.ErrDamaged):
		return err
	}
	v.report.add(Fault{Part: PartLedger, Frame: frame, Message: plain(err), Next: nextRestore})
	return nil
}

// Unopened is the Report on a store that is too damaged to open.
func Unopened(tenant string, err error) *Report {
	r := newReport(tenant)
	r.add(Fault{Part: PartLedger, Message: plain(err), Next: nextRestore})
	return r
}

func plain(err error) string {
	return strings.Replace(err.Error(), events.ErrDamaged.Error()+": ", "", 1)
}

func (v *verifier) frame(ctx context.Context, b streams.Batch) error {
	v.tell("verifying", b.Head.Seq, v.saved.Seq)
	if b.Head.Seq == 1 {
		created, err := creation(b)
		if err != nil {
			return err
		}
		if created.Tenant != v.Tenant {
			return fmt.Errorf("%w: frame 1 begins the ledger of the tenant %q", events.ErrDamaged, created.Tenant)
		}
		v.report.Ledger, v.source = created.Ledger, projector.Source(v.Tenant, created.Ledger)
	}
	if v.kept.see(b.Head); b.Head.Seq == v.saved.Seq && b.Head != v.saved {
		v.report.add(Fault{Part: PartLedger, Frame: b.Head.Seq, Next: nextRestore,
			Message: fmt.Sprintf("frame %d is not the one in the saved head, so it or an earlier frame was rewritten", b.Head.Seq)})
	}
	for _, stored := range b.Events {
		e, err := stored.Decode()
		if err == nil {
			err = v.checkBlobs(ctx, b.Head, e)
		}
		if err == nil {
			err = v.keys.Try(e)
		}
		if err == nil {
			err = v.compareMessage(b.Head, e)
		}
		if err != nil {
			return fmt.Errorf("in frame %d: %w", b.Head.Seq, err)
		}
	}
	if err := v.views.scratch.Apply(b); errors.Is(err, overlay.ErrUnreadable) {
		return fmt.Errorf("build views to compare with: %w", err)
	} else if err != nil {
		return fmt.Errorf("%w: %w", events.ErrDamaged, err)
	}
	return v.compareViews(ctx, b.Head)
}

func (v *verifier) checkBlobs(ctx context.Context, frame events.Head, e events.Event) error {
	for _, blob := range Blobs(e) {
		if !v.seen.Add(blob) {
			continue
		}
		v.blobs++
		if _, err := v.ledger.Blob(ctx, blob); errors.Is(err, events.ErrDamaged) {
			v.report.add(Fault{Part: PartBlobs, Frame: frame.Seq, Event: e.Position, Next: nextRestore,
				Message: fmt.Sprintf("%s; event %d in frame %d names it", plain(err), e.Position, frame.Seq)})
		} else if err != nil {
			return err
		}
	}
	return nil
}
