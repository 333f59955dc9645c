// Package tenant runs one ledger: its writer, its consumers and its targets.
package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"example.com/amends/events"
	"example.com/amends/executor/mcpserver"
	"example.com/amends/executor/natsservice"
	"example.com/amends/executor/process"
	"example.com/amends/internal/base/durable"
	"example.com/amends/internal/catalog"
	"example.com/amends/internal/config"
	"example.com/amends/internal/core/rules"
	"example.com/amends/internal/ledger/vault"
	"example.com/amends/internal/ledger/writer"
	"example.com/amends/internal/tenant/spans"
	"example.com/amends/projector"
	"example.com/amends/streams"
)

const (
	progressEvery = 2 * time.Second  // of a long replay, in the log
	closeTimeout  = 20 * time.Second // for the views and the event stream to catch up
	startBytesMin = 2 << 20          // of free disk, to begin an epoch
)

// Options say which ledger to run, and how.
type Options struct {
	Name      string
	Dir       string   // its own folder, for views/, keys/ and head
	Forbidden []string // what no files root may reach: the data folder and the config files
	Streams   *streams.Store
	Services  natsservice.Server // needed only for targets of type nats
	Config    *config.Config
	ReadOnly  bool   // no writer, no epoch and no effect; Config may be nil
	Brief     bool   // open for one command, so not scrubbed in the background
	Lease     *Lease // nil unless this node leads it in a cluster
	Log       zerolog.Logger

	// Clients, if not nil, are those of `amends wrap`.
	Clients *mcpserver.Clients
}

// A Tenant is one running ledger. It is safe for concurrent use.
type Tenant struct {
	options  Options
	log      zerolog.Logger
	ledger   *streams.Ledger
	vault    *vault.Vault
	catalogs rules.Catalogs
	views    *projector.Views
	source   string
	writer   *writer.Writer // nil if read-only
	began    time.Time
	feed     projector.Publisher
	targets  targets
	monitor  *monitor
	reload   sync.Mutex
	config   *config.Config // in force; guarded by reload
	tools    config.Tools   // as declared; likewise
	hub      *process.Hub
	signIn   atomic.Pointer[config.SignIn]

	life   context.Context // ends with Close, or with the fault that is its cause
	stop   context.CancelCauseFunc
	parts  sync.WaitGroup
	closed sync.Once
}

var errClosed = errors.New("the tenant is closed")

func newTenant(o Options) *Tenant {
	t := &Tenant{options: o, config: o.Config, log: o.Log.With().Str("tenant", o.Name).Logger()}
	t.life, t.stop = context.WithCancelCause(context.Background())
	t.monitor, t.hub = t.newMonitor(), process.NewHub(func(c rules.Command) { t.writer.Post(c) })
	t.targets.functions, t.targets.lender = process.New(t.hub), t.hub
	return t
}

// Open brings the views up to date, begins an epoch, and resumes what was live.
// If the cause of an error lies in the tenant's storage, it wraps a *Fault.
func Open(ctx context.Context, o Options) (*Tenant, error) {
	t, err := open(ctx, o)
	if errors.Is(err, errViews) { // and they have been removed
		o.Log.Warn().Str("tenant", o.Name).Err(err).Msg("the views are damaged, and will be rebuilt from the ledger")
		return open(ctx, o)
	}
	return t, err
}

func open(ctx context.Context, o Options) (*Tenant, error) {
	t := newTenant(o)
	err := t.openStorage(ctx)
	if err == nil && !o.ReadOnly {
		var opened map[string]connected
		if opened, err = t.targets.open(o.Config, o); err != nil {
			t.stop(err)
			return nil, errors.Join(fmt.Errorf("tenant %s: %w", o.Name, err), t.release())
		}
		t.targets.use(opened)
		err = t.start(ctx)
	}
	if err == nil {
		return t, nil
	}
	if t.writer != nil {
		err = cmp.Or(t.writer.Err(), err) // a caller hears only "unsettled"
	}
	if t.stop(err); ctx.Err() != nil {
		return nil, errors.Join(ctx.Err(), t.release())
	}
	return nil, errors.Join(t.Err(), t.release())
}

// Began returns when this node became the tenant's writer, which is before it resumed any intent.
func (t *Tenant) Began() time.Time { return t.began }

func (t *Tenant) path(name string) string { return filepath.Join(t.options.Dir, name) }

func (t *Tenant) openStorage(ctx context.Context) (err error) {
	if err := os.MkdirAll(t.options.Dir, 0o700); err != nil {
		return err
	}
	if free, _ := t.options.Streams.DiskSpace(); free < startBytesMin && !t.options.ReadOnly {
		return fmt.Errorf("its disk is full: %w", syscall.ENOSPC)
	}
	if t.ledger, err = t.options.Streams.Ledger(ctx, t.options.Name, t.path("head")); err != nil {
		return err
	}
	if t.vault, err = vault.Open(t.path("keys"), t.ledger); err != nil {
		return err
	}
	// The keys cannot be made again, so the folder entries that lead to them must last.
	if err := errors.Join(durable.Sync(t.options.Dir), durable.Sync(filepath.Dir(t.options.Dir))); err != nil {
		return err
	}
	return t.openViews(ctx)
}

func (t *Tenant) openViews(ctx context.Context) (err error) {
	if t.views, err = projector.Open(t.path("views"), t.vault, &t.catalogs, t.log); err != nil {
		return err
	}
	told := time.Now()
	err = t.views.CatchUp(ctx, t.ledger, func(head events.Head) {
		if time.Since(told) > progressEvery {
			told = time.Now()
			t.log.Info().Uint64("frame", head.Seq).Uint64("of_about", t.ledger.SavedHead().Seq).Msg("projecting the ledger")
		}
	})
	if err != nil {
		return err
	}
	return t.views.Read(func(v *projector.View) error {
		t.source = projector.Source(t.options.Name, v.Tenant().Ledger)
		if name := v.Tenant().Name; name != "" && name != t.options.Name {
			return fmt.Errorf("this is the ledger of the tenant %q", name)
		}
		if v.Tenant().Catalog != "" && !t.options.ReadOnly {
			if current := v.Current(); v.Err() == nil {
				t.tools = config.ToolsIn(current)
				if lease := t.options.Lease; lease != nil && lease.KeepCatalog {
					t.config = &config.Config{Catalog: current}
				}
			}
		}
		for _, in := range v.Live() {
			v.Snapshot(in.ID) // so that damage to what the writer needs first shows now
		}
		return nil
	})
}

func (t *Tenant) start(ctx context.Context) (err error) {
	scrubbed, err := t.scrubFirst(ctx)
	if err != nil {
		return err
	}
	if err := t.ledger.Compress(ctx); err != nil {
		t.log.Warn().Err(err).Msg("the ledger is not compressed; that is tried again at the next start")
	}
	feed, err := t.options.Streams.Feed(ctx, t.options.Name)
	if err != nil {
		return err
	}
	t.signIn.Store(t.options.Config.SignIn)
	t.monitor.spans = spans.New(t.Name(), t.sparse())
	t.ledger.Pace("projector", "events")
	if err := t.claim(ctx); err != nil {
		return err
	}
	t.began = time.Now()
	t.writer, err = writer.New(writer.Options{
		Log: t.ledger, Views: t.prompt(), Vault: t.vault, Catalogs: &t.catalogs, Store: t.store, Room: t.options.Streams.DiskSpace,
	})
	if err != nil {
		return err
	}
	// Consumers start where this epoch does, so an earlier epoch's attempts never reach them.
	epochStart := t.views.Head()
	t.run("writer", t.writer.Run)
	t.run("projector", func(ctx context.Context) error { return t.views.Run(ctx, t.ledger) })
	if err := t.begin(ctx); err != nil {
		return err
	}
	t.writer.Inspect(func(m *rules.Machine) { t.source = projector.Source(t.options.Name, m.Tenant().Ledger) })
	sparse := t.log.Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute}) // it tries again every second
	t.feed = projector.Publisher{Views: t.views, Ledger: t.ledger, Feed: feed, Source: t.source, Durable: t.writer.Durable, Log: sparse}
	t.retain(ctx, t.config.Catalog)
	if lease := t.options.Lease; lease != nil {
		t.feed.Leading = lease.Confirm
	}
	t.run("event stream", t.feed.Run)

	t.consume(epochStart)
	if !t.options.Brief {
		t.monitor.notifier.Use(t.options.Config.Notify)
		t.run("webhook", t.monitor.notifier.Run)
		t.run("tidy", t.tidy)
		t.run("scrub", func(ctx context.Context) error { return t.scrub(ctx, scrubbed) })
	}
	return nil
}

// RestoredFile, in a tenant's folder, says that its ledger came from a backup and has not run since.
const RestoredFile = "restored"

func (t *Tenant) begin(ctx context.Context) error {
	_, err := os.Stat(t.path(RestoredFile))
	restored := !errors.Is(err, fs.ErrNotExist)
	_, err = t.writer.Do(ctx, rules.StartEpoch{
		Ledger: NewID(""), Tenant: t.options.Name, Catalog: t.catalog(),
		Restored: restored || t.restoredInCluster(), Held: t.options.Brief, Shared: t.options.Lease != nil,
	})
	if err != nil || !restored {
		return err
	}
	return errors.Join(os.Remove(t.path(RestoredFile)), durable.Sync(t.options.Dir))
}

// run starts a part. If it ends by itself, the whole tenant stops.
func (t *Tenant) run(name string, part func(context.Context) error) {
	t.parts.Go(func() {
		defer t.contain(name)
		if err := part(t.life); t.life.Err() == nil {
			t.fail(fmt.Errorf("%s: %w", name, cmp.Or(err, errors.New("it ended early"))))
		}
	})
}

// Name returns the tenant's name.
func (t *Tenant) Name() string { return t.options.Name }

// Vault opens the payloads of what the tenant returns.
func (t *Tenant) Vault() rules.Vault { return t.vault }

// Done is closed when the tenant stops, by Close or on a fault.
func (t *Tenant) Done() <-chan struct{} { return t.life.Done() }

// Err returns the fault that stopped the tenant, with the way out, or nil.
func (t *Tenant) Err() error {
	if err := context.Cause(t.life); err != nil && !errors.Is(err, errClosed) {
		return t.explain(err)
	}
	return nil
}

// retain sets how long the EVENTS stream keeps a message. The ledger keeps all.
func (t *Tenant) retain(ctx context.Context, c *catalog.Catalog) {
	if err := t.feed.Feed.Retain(ctx, c.Limits.EventsRetention); err != nil {
		t.log.Warn().Err(err).Msg("limits.events_retention is not in force; it is tried again at the next start or reload")
	}
}

// Close stops the tenant. Calls that are open may finish until ctx ends; one
// that has not is unknown at the next start.
func (t *Tenant) Close(ctx context.Context) (err error) {
	t.closed.Do(func() {
		healthy := t.writer != nil && t.life.Err() == nil
		if healthy {
			if err := t.drain(ctx); err != nil {
				t.log.Warn().Err(err).Msg("stopping with calls still open; the next start will settle them")
			}
		}
		t.stop(errClosed)
		if t.parts.Wait(); healthy && t.Err() == nil {
			t.catchUp()
		}
		err = t.release()
	})
	return err
}

func (t *Tenant) drain(ctx context.Context) error {
	open := 0
	t.writer.Inspect(func(m *rules.Machine) {
		m.Drain()
		open = m.Busy()
	})
	if open > 0 {
		t.log.Info().Int("calls", open).Msg("waiting for open calls")
	}
	return t.writer.Idle(ctx)
}

// catchUp leaves the views and the event stream level with the ledger. It is a
// courtesy: the next start would do the same.
func (t *Tenant) catchUp() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := errors.Join(t.views.CatchUp(ctx, t.ledger, func(events.Head) {}), t.feed.CatchUp(ctx)); err != nil {
		t.log.Warn().Err(err).Msg("the views or the event stream are behind, and will catch up at the next start")
	}
}

func (t *Tenant) release() error {
	t.parts.Wait()
	if t.writer != nil {
		t.monitor.spans.Durable(t.writer.Durable())
	}
	t.monitor.spans.Close()
	err := t.targets.close()
	if t.views != nil {
		closeErr := t.views.Close()
		if errors.Is(errors.Join(context.Cause(t.life), closeErr), errViews) {
			closeErr = os.RemoveAll(t.path("views"))
		}
		err = errors.Join(err, closeErr)
	}
	if t.ledger != nil {
		err = errors.Join(err, t.ledger.Close())
	}
	return err
}
