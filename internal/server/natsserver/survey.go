package natsserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"example.com/amends/streams"
)

const (
	surveySubject    = "$SYS.REQ.SERVER.PING.JSZ"
	syncCheckTimeout = 3 * time.Second
	// partitionInterval is how often the servers are asked whether they reach each other, and how
	// long they have to answer.
	partitionInterval = time.Second
	// A connection leaves a server that so many surveys in a row find stranded, which is before NATS's shortest election ends.
	strandedMax = 2
	// The leaf link waits until the others have dropped their routes to it, as nats.conf has them do within 12 s.
	// Before that they would take the new link for a loop, and refuse it for 30 s.
	leafStrandedMax = 15
)

var (
	// ErrLazySync means that a server said that it does not sync.
	ErrLazySync = errors.New("it is off")
	// ErrFewAnswered means that too few servers said whether they sync. Those that did, do.
	ErrFewAnswered = errors.New("too few servers answered")
)

// A survey is what the cluster's servers have answered, through the one that a connection is on.
type survey struct {
	syncs map[string]bool // by the name of each that did
	size  int             // of the cluster
}

func (v survey) quorum() bool { return 2*len(v.syncs) > v.size }

// stranded reports whether a server is on the smaller side of a partition.
func (v survey) stranded(name string) bool {
	_, answered := v.syncs[name]
	return v.size > 0 && name != "" && answered != v.quorum()
}

// rollCall is a question that each server refuses at once, under its name. The answer to a real one
// waits for the locks of all its streams, so a server with a slow disk would seem to be cut off.
var rollCall = []byte("who is there?")

// survey returns when all servers have answered, or ctx has ended. With no question, they say whether they sync.
func (s *Server) survey(ctx context.Context, conn *nats.Conn, question []byte) (survey, error) {
	answers, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return survey{}, err
	}
	defer answers.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	if err := conn.PublishRequest(surveySubject, answers.Subject, question); err != nil {
		return survey{}, err
	}
	v := survey{map[string]bool{}, streams.Replicas}
	for len(v.syncs) < v.size {
		m, err := answers.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrNoResponders) {
			return survey{}, fmt.Errorf("the account may not ask; import %s from the system account", surveySubject)
		} else if err != nil {
			break
		}
		var answer server.ServerAPIJszResponse
		switch {
		case json.Unmarshal(m.Data, &answer) != nil || answer.Server == nil:
		case question != nil:
			v.syncs[answer.Server.Name], v.size = false, max(v.size, len(s.cluster.URLs))
		case answer.Data != nil && answer.Data.Meta != nil:
			v.syncs[answer.Server.Name], v.size = answer.Data.Config.SyncAlways, max(v.size, answer.Data.Meta.Size)
		}
	}
	return v, nil
}

// CheckSync returns an error unless most servers of the cluster answer, and all
// that do run with sync_always. One that is down must not keep a node from starting.
func (s *Server) CheckSync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncCheckTimeout)
	defer cancel()
	v, err := s.survey(ctx, s.ledgers.Conn(), nil)
	lazy := slices.DeleteFunc(slices.Sorted(maps.Keys(v.syncs)), func(name string) bool { return v.syncs[name] })
	switch {
	case err != nil:
		return err
	case len(lazy) > 0:
		return fmt.Errorf("%w on %s; set sync_interval: always there", ErrLazySync, strings.Join(lazy, ", "))
	case !v.quorum():
		return fmt.Errorf("%w: %d of %d", ErrFewAnswered, len(v.syncs), v.size)
	}
	return nil
}

// ReachesQuorum reports whether most servers of the cluster answer on a connection before ctx ends, as they do during an election.
func (s *Server) ReachesQuorum(ctx context.Context, conn *nats.Conn) bool {
	v, err := s.survey(ctx, conn, rollCall)
	return err == nil && v.quorum()
}

// AvoidPartitions moves connections off a server that is cut off from most others, until ctx ends.
// Such a server still answers pings, so they would wait on it for as long as the partition lasts.
func (s *Server) AvoidPartitions(ctx context.Context) {
	sparse := s.log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute}) // without a quorum, there is no better server
	var surveys []survey                                                          // the latest ones, newest first
	stranded := func(name string, times int) bool {
		return len(surveys) >= times && !slices.ContainsFunc(surveys[:times], func(v survey) bool { return !v.stranded(name) })
	}
	for {
		round, cancel := context.WithTimeout(ctx, partitionInterval)
		v, _ := s.survey(round, s.ledgers.Conn(), rollCall) // one that fails finds no server stranded
		<-round.Done()
		if cancel(); ctx.Err() != nil {
			return
		}
		surveys = append([]survey{v}, surveys[:min(len(surveys), leafStrandedMax)]...)
		s.mu.Lock()
		conns := slices.Clone(s.conns)
		s.mu.Unlock()
		for _, conn := range conns {
			if name := conn.ConnectedServerName(); name != s.nats.Name() && stranded(name, strandedMax) {
				sparse.Warn().Str("connection", conn.Opts.Name).Str("server", name).Msg("leaving a NATS server that does not reach the others")
				_ = conn.ForceReconnect() // it fails only on a closed connection
			}
		}
		links, _ := s.nats.Leafz(nil) // it fails only for options
		for _, link := range links.Leafs {
			if stranded(link.Name, leafStrandedMax) {
				_ = s.nats.DisconnectClientByID(link.ID) // fails only if it has closed already
			}
		}
	}
}
