package console

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/api/provider"
	"example.com/amends/streams"
)

const (
	// loginsPerTokenMax bounds the links, and the sign-ins, of one token. A further
	// one ends that token's oldest, so nobody can crowd out anybody else.
	loginsPerTokenMax = 32

	loginsBucket = "AMENDS_CONSOLE"
	// storeTimeout outlasts an election in NATS.
	storeTimeout = 12 * time.Second
)

// The kinds of login.
const (
	linkKind   = "link"
	signInKind = "sign-in"
)

// A login lets whoever knows its secret use a token without knowing the token.
type login struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
	// Proof is what the browser must send with each form and for each page. It keeps that in its
	// storage, which unlike a cookie is not shared with other ports of the host. One without JavaScript has none.
	Proof string `json:"proof,omitempty"`

	Notice   *notice  `json:"notice,omitempty"`   // for the next page
	Followed []string `json:"followed,omitempty"` // the intents whose state each page tells

	Standing *provider.Standing `json:"standing,omitempty"` // of one who came through a provider

	slot     loginSlot
	revision uint64
}

// A secret is a digest of its token, the number of one of that token's slots, and a random part.
var secretForm = regexp.MustCompile(`^([0-9a-f]{16})([0-9]{2})[A-Z2-7]{26,}$`)

// A loginSlot is where a login is stored, and what encrypts it there.
// A login ends by being overwritten. To remove it would not do: after a crash, JetStream may then find an older value of its key.
type loginSlot struct {
	key    string
	cipher cipher.AEAD
}

func slotOf(kind, secret string) (_ loginSlot, ok bool) {
	parts := secretForm.FindStringSubmatch(secret)
	if parts == nil {
		return loginSlot{}, false
	}
	key := sha256.Sum256([]byte(secret))
	block, _ := aes.NewCipher(key[:]) // neither fails for a key of 32 bytes
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return loginSlot{kind + "." + parts[1] + "." + parts[2], aead}, true
}

// A loginStore keeps logins in a bucket beside the ledgers, so that they outlast a
// restart and hold on every node. It has no secret, so its bytes give nobody a token.
type loginStore struct {
	streams func() *streams.Store

	mu     sync.Mutex
	bucket *streams.Bucket // nil until the console is first used
}

func (s *loginStore) with(ctx context.Context, use func(context.Context, *streams.Bucket) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	s.mu.Lock()
	bucket := s.bucket
	s.mu.Unlock()
	if bucket == nil {
		bucket, err = s.streams().Bucket(ctx, loginsBucket, signInLifetime)
	}
	if err == nil {
		s.mu.Lock()
		s.bucket = bucket
		s.mu.Unlock()
		err = use(ctx, bucket)
	}
	if err != nil {
		return &client.Error{Status: http.StatusServiceUnavailable, Code: "unavailable", Message: "the store of sign-ins cannot be used now, so try again: " + err.Error()}
	}
	return nil
}

func (l *login) sealed() []byte {
	text, _ := json.Marshal(l) // all of its fields encode
	return l.slot.cipher.Seal(nil, nil, text, nil)
}

func (s *loginStore) issue(ctx context.Context, kind string, l login) (secret string, err error) {
	holder := fmt.Sprintf("%.8x", sha256.Sum256([]byte("logins "+l.Token)))
	err = s.with(ctx, func(ctx context.Context, b *streams.Bucket) error {
		for {
			prefix := kind + "." + holder + "."
			entries, err := b.Entries(ctx, prefix+"*")
			if err != nil {
				return err
			}
			free := freeSlot(prefix, entries)
			secret = holder + strings.TrimPrefix(free.Key, prefix) + rand.Text()
			l.slot, _ = slotOf(kind, secret)
			if err := b.Update(ctx, free.Key, l.sealed(), free.Revision); !errors.Is(err, streams.ErrChanged) {
				return err
			}
		}
	})
	return secret, err
}

// freeSlot returns one that was spent, or never used, or else the oldest.
func freeSlot(prefix string, entries []streams.Entry) streams.Entry {
	if i := slices.IndexFunc(entries, func(e streams.Entry) bool { return len(e.Value) == 0 }); i >= 0 {
		return entries[i]
	}
	for n := range loginsPerTokenMax {
		key := fmt.Sprintf("%s%02d", prefix, n)
		if !slices.ContainsFunc(entries, func(e streams.Entry) bool { return e.Key == key }) {
			return streams.Entry{Key: key}
		}
	}
	return entries[0]
}

// find returns the login of a secret, or nil.
func (s *loginStore) find(ctx context.Context, kind, secret string) (found *login, err error) {
	at, ok := slotOf(kind, secret)
	if !ok {
		return nil, nil
	}
	err = s.with(ctx, func(ctx context.Context, b *streams.Bucket) error {
		entry, err := b.Get(ctx, at.key)
		l := &login{slot: at, revision: entry.Revision}
		if text, spent := at.cipher.Open(nil, nil, entry.Value, nil); spent == nil && json.Unmarshal(text, l) == nil && time.Now().Before(l.Expires) {
			found = l
		}
		return err
	})
	return found, err
}

// spend is find, for the last time. Of several who spend one secret at once, one gets the login.
func (s *loginStore) spend(ctx context.Context, kind, secret string) (*login, error) {
	return s.replace(ctx, kind, secret, func(*login) []byte { return nil })
}

// replace overwrites the login of a secret as it is now, and returns it, or nil.
func (s *loginStore) replace(ctx context.Context, kind, secret string, with func(*login) []byte) (*login, error) {
	for {
		l, err := s.find(ctx, kind, secret)
		if l == nil {
			return nil, err
		}
		changed := false
		err = s.with(ctx, func(ctx context.Context, b *streams.Bucket) error {
			err := b.Update(ctx, l.slot.key, with(l), l.revision)
			if changed = errors.Is(err, streams.ErrChanged); changed {
				return nil
			}
			return err
		})
		if !changed {
			return l, err
		}
	}
}

// save stores what the next pages tell, unless the login has changed or ended meanwhile.
func (s *loginStore) save(ctx context.Context, l *login) error {
	return s.with(ctx, func(ctx context.Context, b *streams.Bucket) error {
		if err := b.Update(ctx, l.slot.key, l.sealed(), l.revision); !errors.Is(err, streams.ErrChanged) {
			return err
		}
		return nil
	})
}
