package streams

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	principalConnectionsMax = 1024
	// sweepConnectionsMin is how many connections the door remembers before it
	// first looks for those that have closed.
	sweepConnectionsMin = 64
)

// A door authenticates connections and places each in its account.
type door struct {
	server       *Server
	authenticate func(token string) (Principal, bool)
	inside       sync.Map      // token of an in-process connection → *server.Account
	opened       chan struct{} // closed when start-up has ended
	running      bool          // and whether it ended well
	evictions    atomic.Uint64

	mu       sync.Mutex
	seats    map[seatKey][]*seat // more than one only if a name has changed its role
	admitted map[uint64]bool     // by connection id
	sweepAt  int
	spare    map[string][]*server.Account // by tenant
	readers  map[Principal]*server.Account
	accounts int
}

type seatKey struct{ tenant, name string }

// A seat is a principal's account and its connections.
type seat struct {
	role        string
	account     *server.Account
	borrowed    bool // the account goes back among the spare ones
	connections []uint64
}

func newDoor(s *Server, authenticate func(string) (Principal, bool)) *door {
	return &door{
		server:       s,
		authenticate: authenticate,
		opened:       make(chan struct{}),
		seats:        map[seatKey][]*seat{},
		admitted:     map[uint64]bool{},
		spare:        map[string][]*server.Account{},
		readers:      map[Principal]*server.Account{},
	}
}

func (d *door) open(running bool) {
	d.running = running
	close(d.opened)
}

// insideToken returns a token for an account that works only in this process.
func (d *door) insideToken(account *server.Account) string {
	token := rand.Text()
	d.inside.Store(token, account)
	return token
}

// Check implements server.Authentication.
func (d *door) Check(c server.ClientAuthentication) bool {
	opts := c.GetOpts()
	token := cmp.Or(opts.Token, opts.Password, opts.Username)
	opts.Token, opts.Password, opts.Username = "", "", "" // the server logs these
	if from := c.RemoteAddress(); from != nil && from.Network() == "pipe" {
		found, _ := d.inside.Load(token)
		account, ok := found.(*server.Account)
		if ok {
			c.RegisterUser(&server.User{Account: account})
		}
		return ok
	}
	if <-d.opened; !d.running || token == "" || d.authenticate == nil {
		return false
	}
	user := d.admit(token, c.GetID())
	if user != nil {
		c.RegisterUser(user)
	}
	return user != nil
}

func (d *door) admit(token string, connection uint64) *server.User {
	for {
		evictions := d.evictions.Load()
		p, ok := d.authenticate(token)
		if !ok || !p.Expires.IsZero() && !time.Now().Before(p.Expires) {
			return nil
		}
		d.mu.Lock()
		if d.evictions.Load() != evictions {
			// The token may have been revoked since it was looked up, by an
			// eviction that did not yet know of this connection.
			d.mu.Unlock()
			continue
		}
		account, err := d.place(p, connection)
		d.mu.Unlock()
		if err != nil {
			d.server.log.Warn().Err(err).Str("tenant", p.Tenant).Str("principal", p.Name).Msg("NATS connection refused")
			return nil
		}
		return &server.User{Username: p.Name, Account: account, Permissions: p.permissions(), ConnectionDeadline: p.Expires}
	}
}

func (d *door) place(p Principal, connection uint64) (*server.Account, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	if d.admitted[connection] {
		return nil, fmt.Errorf("connection %d has signed in already", connection)
	}
	if len(d.admitted) >= d.sweepAt {
		d.sweep()
	}
	key := seatKey{p.Tenant, p.Name}
	i := slices.IndexFunc(d.seats[key], func(s *seat) bool { return s.role == p.Role })
	if i < 0 {
		s, err := d.newSeat(p)
		if err != nil {
			return nil, err
		}
		i, d.seats[key] = len(d.seats[key]), append(d.seats[key], s)
	}
	s := d.seats[key][i]
	if len(s.connections) >= principalConnectionsMax {
		if d.forgetClosed(s); len(s.connections) >= principalConnectionsMax {
			return nil, fmt.Errorf("it has %d connections already", principalConnectionsMax)
		}
	}
	s.connections = append(s.connections, connection)
	d.admitted[connection] = true
	return s.account, nil
}

func (d *door) newSeat(p Principal) (s *seat, err error) {
	s = &seat{role: p.Role}
	switch spare := d.spare[p.Tenant]; {
	case p.serves():
		s.account = d.server.servicesAccount(p.Tenant)
	case p.audits(), p.subscribes():
		s.account, err = d.readerAccount(Principal{Tenant: p.Tenant, Name: p.Name, Role: p.Role})
	case len(spare) > 0:
		s.account, d.spare[p.Tenant], s.borrowed = spare[len(spare)-1], spare[:len(spare)-1], true
	default:
		s.account, err = d.newAccount(p.Tenant)
		s.borrowed = true
	}
	return s, err
}

func (d *door) newAccount(tenant string) (*server.Account, error) {
	d.accounts++
	return d.server.newClientAccount(tenant, strconv.Itoa(d.accounts))
}

// readerAccount is a reader's for as long as the server runs: its imports name it.
func (d *door) readerAccount(p Principal) (*server.Account, error) {
	if account := d.readers[p]; account != nil {
		return account, nil
	}
	account, err := d.newAccount(p.Tenant)
	if err == nil {
		err = d.server.gate.admit(p, account, d.accounts)
	}
	if err == nil {
		d.readers[p] = account
	}
	return account, err
}

// sweep frees the seats of principals that have left. The server cannot drop an
// account, and sessions come and go without end, so accounts are used again:
// but only once no answer is still on its way to the last occupant.
func (d *door) sweep() {
	for key, seats := range d.seats {
		d.seats[key] = slices.DeleteFunc(seats, func(s *seat) bool {
			d.forgetClosed(s)
			if len(s.connections) > 0 || s.borrowed && s.account.NumPendingReverseResponses() > 0 {
				return false
			}
			if s.borrowed {
				d.spare[key.tenant] = append(d.spare[key.tenant], s.account)
			}
			return true
		})
		if len(d.seats[key]) == 0 {
			delete(d.seats, key)
		}
	}
	d.sweepAt = 2*len(d.admitted) + sweepConnectionsMin
}

func (d *door) forgetClosed(s *seat) {
	s.connections = slices.DeleteFunc(s.connections, func(id uint64) bool {
		closed := d.server.nats.GetClient(id) == nil
		if closed {
			delete(d.admitted, id)
		}
		return closed
	})
}

func (d *door) evict(tenant, name string) {
	var connections []uint64
	d.mu.Lock()
	d.evictions.Add(1)
	for _, s := range d.seats[seatKey{tenant, name}] {
		connections = append(connections, s.connections...)
	}
	d.mu.Unlock()
	for _, id := range connections {
		_ = d.server.nats.DisconnectClientByID(id) // fails only if it has closed already
	}
}
