package vault

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"example.com/amends/events"
	"example.com/amends/internal/catalog"
)

// The keys whose names begin with events.KeyPrefix are many, so they are in tables: those
// of subjects, and those that rules.OwnKey names.
const (
	tableDir = "subjects" // by key: the key, then the digest of a subject's id. All zeros once it is erased
	idsDir   = "ids"      // by that digest: the name of the subject's entry
)

const cachedIDsMax = 16 << 10

var refEncoding = base32.StdEncoding.WithPadding(base32.NoPadding)

func inTable(name string) bool { return strings.HasPrefix(name, events.KeyPrefix) }

func entryOf(name string) entryName {
	if raw, err := refEncoding.DecodeString(name[1:]); err == nil && events.IsSubjectRef(name) {
		return entryName(raw)
	}
	sum := sha256.Sum256([]byte(name))
	return entryName(sum[:])
}

func (n entryName) String() string { return refEncoding.EncodeToString(n[:]) }

func (n entryName) asValue() (v entryValue) {
	copy(v[:], n[:])
	return v
}

func (v entryValue) idDigest() entryName { return entryName(v[keyBytes:]) }

func (k *keyring) table() table { return table(filepath.Join(k.dir, tableDir)) }
func (k *keyring) ids() table   { return table(filepath.Join(k.dir, idsDir)) }

// readEntry is read for a key in the table. One that it makes is only in memory until flush.
func (k *keyring) readEntry(name string, create bool) ([]byte, error) {
	entry := entryOf(name)
	if value, ok := k.fresh[entry]; ok {
		return value[:keyBytes], nil
	}
	switch found, err := k.table().get(entry); {
	case err != nil:
		return nil, err
	case found == nil && create && !events.IsSubjectRef(name):
		return k.add(entry, entryName{}), nil
	case found == nil:
		return nil, keyFault(name)
	case found[0] == entryValue{}:
		return nil, nil
	default:
		return found[0][:keyBytes], nil
	}
}

func (k *keyring) add(entry, idDigest entryName) (key []byte) {
	var value entryValue
	rand.Read(value[:keyBytes])
	copy(value[keyBytes:], idDigest[:])
	if k.fresh == nil {
		k.fresh, k.freshIDs = map[entryName]entryValue{}, map[entryName]string{}
	}
	k.fresh[entry] = value
	k.used.Store(true)
	k.tabled.Store(true)
	return value[:keyBytes]
}

func (v *Vault) idDigest(id string) entryName {
	return entryName(macBytes(v.digestKey, catalog.SubjectDigestInput(id)))
}

// refs returns the keys of a subject that have not been destroyed. There is one at most, unless an
// erasure is under way, or a writer made one that its successor did not hear of in time.
func (v *Vault) refs(id string) ([]string, error) {
	k := &v.keys
	if id = catalog.SubjectID(id); !k.tabled.Load() {
		return nil, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	refs, ok := k.byID[id]
	if ok {
		return refs, nil
	}
	refs, err := k.refsByDigest(v.idDigest(id))
	if err != nil {
		return nil, err
	}
	if k.byID == nil || len(k.byID) >= cachedIDsMax {
		k.byID = map[string][]string{}
	}
	k.byID[strings.Clone(id)] = refs
	return refs, nil
}

// refsByDigest needs the keyring's lock.
func (k *keyring) refsByDigest(digest entryName) (refs []string, _ error) {
	found, err := k.ids().get(digest)
	if err != nil {
		return nil, fmt.Errorf("look up a subject: %w", err)
	}
	for _, value := range found {
		refs = append(refs, events.KeyPrefix+entryName(value[:]).String())
	}
	if ref := k.freshIDs[digest]; ref != "" && !slices.Contains(refs, ref) {
		refs = append(refs, ref)
	}
	return refs, nil
}

// SubjectRefs returns the names of a subject's keys, given its id or one of those names.
func (v *Vault) SubjectRefs(subject string) ([]string, error) {
	if events.IsSubjectRef(subject) {
		return []string{subject}, nil
	}
	return v.refs(subject)
}

// usableRefs is refs, less those whose keys are erased or missing.
func (v *Vault) usableRefs(id string) ([]string, error) { return v.usable(v.refs(id)) }

func (v *Vault) usable(refs []string, err error) (usable []string, _ error) {
	for _, ref := range refs {
		if _, why := v.keys.key(ref, false); why == nil {
			usable = append(usable, ref)
		} else if !isGone(why) {
			return nil, why
		}
	}
	return usable, err
}

// NewRef returns a name that no subject has.
func NewRef() string {
	var entry entryName
	rand.Read(entry[:])
	return events.KeyPrefix + entry.String()
}

// newSubject makes a key for an id, and returns its name.
func (v *Vault) newSubject(id string) string {
	k, ref := &v.keys, NewRef()
	id = catalog.SubjectID(id)
	digest := v.idDigest(id)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.add(entryOf(ref), digest)
	k.freshIDs[digest] = ref
	delete(k.byID, id)
	return ref
}

// Flush makes the keys that new events use durable, with one round of syncs for a whole frame.
func (v *Vault) Flush() error {
	k := &v.keys
	if !k.tabled.Load() {
		return nil
	}
	k.mu.Lock()
	fresh := maps.Clone(k.fresh)
	k.mu.Unlock()
	if len(fresh) == 0 {
		return nil
	}
	err := k.share(fresh)
	var u update
	for entry, value := range fresh {
		if err == nil {
			err = k.write(&u, entry, value)
		}
	}
	if err == nil {
		err = u.sync()
	}
	if err != nil {
		return fmt.Errorf("store the keys of subjects: %w", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fresh, k.freshIDs = nil, nil // only the writer makes keys, and it is here
	return nil
}

var errOtherKey = errors.New("an earlier writer has made another key of the same name")

func (k *keyring) share(entries map[entryName]entryValue) error {
	if k.sharer == nil {
		return nil
	}
	var shares errgroup.Group
	shares.SetLimit(syncsAtOnce)
	for entry, value := range entries {
		shares.Go(func() error {
			name := tableDir + "/" + entry.String()
			if value == (entryValue{}) {
				return k.sharer.Put(name, nil)
			}
			shared, err := k.sharer.Create(name, value[:])
			if err == nil && !bytes.Equal(shared, value[:]) {
				return errOtherKey
			}
			return err
		})
	}
	return shares.Wait()
}

// write gives a key its entries, or with a zero value destroys it. It can be repeated, and never brings a key back.
func (k *keyring) write(u *update, entry entryName, value entryValue) error {
	old, err := k.table().get(entry)
	destroys := value == entryValue{}
	switch {
	case err != nil, old != nil && !destroys && old[0] != value:
		return err
	case old != nil && destroys: // the id goes first, since only this entry says where it is
		err = k.ids().remove(old[0].idDigest(), entry.asValue())
	case value.idDigest() != entryName{}:
		err = u.put(k.ids(), value.idDigest(), entry.asValue(), func(other entryValue) bool { return other == entry.asValue() })
	}
	if err != nil {
		return err
	}
	return u.put(k.table(), entry, value, func(entryValue) bool { return true })
}

// withdrawAll takes a subject's keys out of use, as withdraw does a session's.
func (k *keyring) withdrawAll(ref string, keys []string) error {
	k.mu.Lock()
	for _, name := range keys {
		k.erasing[name] = true
		delete(k.cached, name)
	}
	k.mu.Unlock()
	k.used.Store(true)
	k.tabled.Store(true)
	return k.withdraw(ref)
}

// destroyAll removes a subject's keys for good. Its own goes last, so that one stands for all. It can be cut short at any point.
func (k *keyring) destroyAll(ref string, keys []string) error {
	for _, names := range [][]string{slices.DeleteFunc(slices.Clone(keys), func(name string) bool { return name == ref }), {ref}} {
		gone := map[entryName]entryValue{}
		for _, name := range names {
			gone[entryOf(name)] = entryValue{}
		}
		if err := k.share(gone); err != nil {
			return err
		}
		var u update
		for entry := range gone {
			if err := k.write(&u, entry, entryValue{}); err != nil {
				return err
			}
		}
		if err := u.sync(); err != nil {
			return err
		}
	}
	k.mu.Lock()
	for _, name := range append(slices.Clip(keys), ref) {
		delete(k.cached, name)
		delete(k.erasing, name)
	}
	k.byID = nil
	k.mu.Unlock()
	return remove(k.path(erasingDir, ref))
}

// DestroySubject removes the keys of an erasure for good. Its event must be durable.
func (v *Vault) DestroySubject(ref string, keys []string) error {
	if err := v.keys.destroyAll(ref, keys); err != nil {
		return fmt.Errorf("destroy the keys of subject %s: %w", ref, err)
	}
	return nil
}

// Holds reports whether a key was made, and is not erased.
func (v *Vault) Holds(name string) bool {
	_, err := v.keys.key(name, false)
	return err == nil
}

// Gone implements rules.Sealer.
func (v *Vault) Gone(p events.Payload) bool {
	return p.Seal != nil && slices.ContainsFunc(p.Seal.Sessions, func(name string) bool { return inTable(name) && v.keys.erased(name) })
}

// adoptEntry is Adopt for a key of the table.
func adoptEntry(dir, name string, shared []byte) error {
	raw, err := refEncoding.DecodeString(name)
	if err != nil || len(raw) != nameBytes || len(shared) != 0 && len(shared) != valueBytes {
		return fmt.Errorf("%q is not the key of a subject", name)
	}
	var value entryValue
	copy(value[:], shared)
	k := keyring{dir: dir}
	if old, err := k.table().get(entryName(raw)); err != nil || slices.Contains(old, value) { // this node made it
		return err
	}
	var u update
	if err := k.write(&u, entryName(raw), value); err != nil {
		return err
	}
	return u.sync()
}

// shareEntries is ShareAll for one file of the table.
func shareEntries(path string, s Sharer) error {
	data, err := readEntries(path)
	var shares errgroup.Group
	shares.SetLimit(syncsAtOnce)
	for entry := range slices.Chunk(data, entryBytes) {
		value := entry[nameBytes:]
		if entryValue(value) == (entryValue{}) {
			value = nil
		}
		shares.Go(func() error { return s.Put(tableDir+"/"+entryName(entry).String(), value) })
	}
	return errors.Join(err, shares.Wait())
}
