package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"example.com/amends/events"
)

// requestTimeout bounds one call of the JetStream API, unless its context has a deadline.
const requestTimeout = 30 * time.Second

// duplicateWindow is the least that JetStream allows. No message has an id, and
// at start-up the server reads back through this window.
const duplicateWindow = 100 * time.Millisecond

// A Ledger is a tenant's commit log and its blobs. It is safe for concurrent use.
type Ledger struct {
	js          jetstream.JetStream
	tenant      string
	subject     string
	frames      source
	blobs       source
	head        *headFile
	checkBlocks func(from uint64) error // says whether the store can safely be asked for those frames
	copies      string                  // the folder of its damaged blocks
	log         zerolog.Logger

	disk                  *disk
	frameFiles, blobFiles *blockFiles
	writeError            func(stream string) error
	waitMax               time.Duration // for storage that does not answer

	tail      *tail
	paces     sync.Map // a follower's name → pace
	lastBase  baseCache
	appending sync.Mutex // the expected sequence is no fence for pipelined messages
}

// Ledger opens a tenant's ledger, creating it if there never was one. headPath
// keeps a recent head outside the store; if it is empty, none is kept. A stream
// that has gaps, or lacks that head, is an error that wraps events.ErrDamaged.
func (s *Store) Ledger(ctx context.Context, tenant, headPath string) (*Ledger, error) {
	if err := cmp.Or(CheckTenant(tenant), s.unloadable[LedgerStream(tenant)], s.unloadable[BlobStream(tenant)]); err != nil {
		return nil, err
	}
	saved, err := ReadHead(headPath)
	if err != nil {
		return nil, err
	}
	js := s.ledgers
	l := &Ledger{
		js: js, tenant: tenant, subject: LedgerSubject(tenant), checkBlocks: newBlockChecker(s.dir, LedgerStream(tenant), s.log).from, log: s.log,
		disk: s.disk, writeError: s.writeError, waitMax: storageWaitMax, tail: newTail(), copies: damagedDir(s.dir, LedgerStream(tenant)),
	}
	config := permanent(LedgerStream(tenant), l.subject, "Amends commit log: hash-chained msgpack frames")
	config.Compression = compression(js)
	if l.frames, err = openSource(ctx, js, config, saved.Seq == 0); err != nil {
		return nil, l.explain(1, err)
	}
	if err := l.checkWhole(ctx); err != nil {
		return nil, err
	}
	if err := l.Check(ctx, saved); err != nil {
		return nil, fmt.Errorf("%w (compared with the head in %s)", err, headPath)
	}
	if headPath != "" {
		if err := l.CheckNoneLost(); err != nil {
			return nil, err
		}
	}
	config = permanent(BlobStream(tenant), BlobPrefix(tenant)+">", "Amends blobs, in chunks by SHA-256")
	clustered := onCluster(js)
	config.AllowDirect = !clustered // chunks then come as they are, and not as base64 in JSON; but a replica that is behind could answer
	if l.blobs, err = openSource(ctx, js, config, true); err != nil {
		return nil, err
	}
	if setting := lossySetting(l.blobs.CachedInfo().Config); setting != "" {
		return nil, fmt.Errorf("%w: stream %s may lose blobs, because its %s was changed", events.ErrDamaged, config.Name, setting)
	}
	if !clustered { // otherwise the files are the cluster's
		if l.frameFiles, err = openBlockFiles(s.dir, l.frames.name); err != nil {
			return nil, err
		}
		if l.blobFiles, err = openBlockFiles(s.dir, l.blobs.name); err != nil {
			return nil, err
		}
	}
	l.head = keepHead(headPath, saved, s.log)
	return l, nil
}

// permanent configures a stream that never drops a message.
func permanent(name, subject, description string) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:        name,
		Description: description,
		Subjects:    []string{subject},
		Storage:     jetstream.FileStorage,
		Discard:     jetstream.DiscardNew,
		DenyDelete:  true,
		DenyPurge:   true,
		Duplicates:  duplicateWindow,
	}
}

// lossySetting names a setting by which a permanent stream could lose messages.
func lossySetting(c jetstream.StreamConfig) string {
	switch {
	case c.Retention != jetstream.LimitsPolicy:
		return "retention policy"
	case c.MaxAge > 0, c.MaxMsgs > 0, c.MaxBytes > 0, c.MaxMsgsPerSubject > 0:
		return "limit on age, messages or bytes"
	case !c.DenyDelete, !c.DenyPurge, c.AllowRollup, c.AllowMsgTTL:
		return "protection from deletion"
	case c.Storage != jetstream.FileStorage, c.PersistMode == jetstream.AsyncPersistMode:
		return "storage"
	}
	return ""
}

// checkWhole finds what the stream's own counts give away. A corrupt frame
// among the others shows only when it is read.
func (l *Ledger) checkWhole(ctx context.Context) error {
	info := l.frames.CachedInfo()
	switch state := info.State; {
	case state.FirstSeq > 1:
		return damaged(1, "is missing: the stream begins at frame %d", state.FirstSeq)
	case state.Msgs != state.LastSeq:
		// Reading finds the first gap. The stream's own list of gaps can outgrow a message.
		if err := l.checkBlocks(1); err != nil {
			return err
		}
		c := cursor{source: l.frames, consumer: "check", next: 1, last: state.LastSeq, each: func(*jetstream.RawStreamMsg) error { return nil }}
		if err := c.run(ctx); err != nil {
			return l.explain(c.next, err)
		}
		return damaged(state.LastSeq, "is the last, but the stream counts %d frames", state.Msgs)
	}
	if setting := lossySetting(info.Config); setting != "" {
		return fmt.Errorf("%w: stream %s may lose frames, because its %s was changed", events.ErrDamaged, info.Config.Name, setting)
	}
	return nil
}

// Check verifies that the stream still holds exactly the frame that made known.
// If it does not, the error wraps events.ErrDamaged.
func (l *Ledger) Check(ctx context.Context, known events.Head) error {
	if known.Seq == 0 {
		return nil
	}
	if err := l.checkBlocks(known.Seq); err != nil {
		return err
	}
	m, err := l.frames.get(ctx, known.Seq)
	if err != nil {
		return l.explain(known.Seq, err)
	}
	var f events.Frame
	if events.Digest(m.Data) != known.Hash || events.Unmarshal(m.Data, &f) != nil {
		return damaged(known.Seq, "is not the frame with the hash %s", known.Hash)
	}
	if last := f.First + uint64(f.Count) - 1; last != known.Position {
		return damaged(known.Seq, "ends at event %d, not %d", last, known.Position)
	}
	return nil
}

// SavedHead returns the head that the head file holds. It is never ahead of the stream.
func (l *Ledger) SavedHead() events.Head { return l.head.saved() }

// Close saves the last appended head. Call it after the last Append.
func (l *Ledger) Close() error { return l.head.close() }

// explain turns an error from reading frame seq into damage, where it is that.
func (l *Ledger) explain(seq uint64, err error) error {
	if gap, ok := errors.AsType[*gapError](err); ok {
		return damaged(gap.seq, "%s", gap.what)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return damaged(seq, "is missing, with the whole stream %s", LedgerStream(l.tenant))
	}
	return err
}

func damaged(seq uint64, format string, args ...any) error {
	return fmt.Errorf("%w: frame %d %s", events.ErrDamaged, seq, fmt.Sprintf(format, args...))
}
