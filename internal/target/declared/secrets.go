package declared

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"example.com/amends/internal/base/userjson"
)

const (
	// struck stands where a secret stood.
	struck = "[struck by amends]"

	// secretBytesMin is the length of the shortest secret that is struck from
	// values. A shorter one turns up in honest data, which striking would damage.
	secretBytesMin = 8

	// encodedBytesMin is the same for its encodings. A shorter one may be a name, which opaque ids and cursors hold.
	encodedBytesMin = 16
)

// A redactor takes a connection's secrets out of what its target said.
type redactor struct {
	long     []string
	replacer *strings.Replacer
	short    *regexp.Regexp // whole words only; nil if there are none
}

func newRedactor(secrets []string) redactor {
	long := Distinct(secrets)
	s := redactor{long: spellings(long), replacer: Replacer(long)}
	var short []string
	for _, secret := range secrets {
		if secret != "" && len(secret) < secretBytesMin {
			short = append(short, wordPattern(secret))
		}
	}
	if len(short) > 0 {
		s.short = regexp.MustCompile(strings.Join(short, "|"))
		s.short.Longest()
	}
	return s
}

// Replacer strikes secrets wherever they stand, however short they are.
func Replacer(secrets []string) *strings.Replacer {
	var pairs []string
	for _, secret := range spellings(secrets) {
		pairs = append(pairs, secret, struck)
	}
	return strings.NewReplacer(pairs...)
}

// spellings returns the secrets as they are, as a URL has them, and the long ones in hexadecimal and base64.
func spellings(secrets []string) (all []string) {
	for _, secret := range secrets {
		if secret != "" {
			all = append(all, secret, url.QueryEscape(secret), url.PathEscape(secret))
		}
		if len(secret) >= encodedBytesMin {
			all = append(all, encodings([]byte(secret))...)
		}
	}
	// Longest first, so that a secret that starts with another goes whole.
	slices.Sort(all)
	slices.Reverse(all)
	return slices.Compact(all)
}

// encodings has base64 at each of the three places where a secret can start in a longer text, as it
// does after "user:". Each is without the characters at its ends that also depend on that text.
func encodings(secret []byte) []string {
	all := []string{fmt.Sprintf("%x", secret), fmt.Sprintf("%X", secret)}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		all = append(all, encoding.EncodeToString(secret))
		for shift := range 3 {
			text := encoding.EncodeToString(append(make([]byte, shift), secret...))
			all = append(all, text[(shift*8+5)/6:(shift+len(secret))*8/6])
		}
	}
	return all
}

var startsWord, endsWord = regexp.MustCompile(`^\w`), regexp.MustCompile(`\w$`)

func wordPattern(word string) string {
	pattern := regexp.QuoteMeta(strings.ToValidUTF8(word, "\uFFFD"))
	if startsWord.MatchString(word) {
		pattern = `\b` + pattern
	}
	if endsWord.MatchString(word) {
		pattern += `\b`
	}
	return pattern
}

// Distinct returns the secrets that are too long to turn up in honest text.
func Distinct(secrets []string) []string {
	return slices.DeleteFunc(slices.Clone(secrets), func(secret string) bool { return len(secret) < secretBytesMin })
}

// Strike takes secrets out of a message, as a target would.
func Strike(message string, secrets []string) string { return newRedactor(secrets).text(message) }

// text strikes every secret from a message.
func (s redactor) text(message string) string {
	message = s.replacer.Replace(message)
	if s.short != nil {
		message = s.short.ReplaceAllLiteralString(message, struck)
	}
	return message
}

// json strikes the long secrets from a value, however they are escaped.
// A value that holds none keeps its bytes.
func (s redactor) json(value []byte) []byte {
	if !s.mayHold(value) {
		return value
	}
	if members, ok := userjson.Members(value); ok {
		return s.object(value, members)
	}
	if elements, ok := userjson.Elements(value); ok {
		changed := false
		for i, e := range elements {
			elements[i] = s.json(e)
			changed = changed || !bytes.Equal(e, elements[i])
		}
		if !changed {
			return value
		}
		return userjson.Array(elements...)
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		text = string(value) // a number can be a secret too
	}
	if clean := s.replacer.Replace(text); clean != text {
		return userjson.String(clean)
	}
	return value
}

func (s redactor) object(value []byte, members []userjson.Member) []byte {
	changed := false
	taken := make(map[string]bool, len(members))
	for i, m := range members {
		clean := userjson.Member{Name: s.replacer.Replace(m.Name), Value: s.json(m.Value)}
		for taken[clean.Name] { // two secret names must not become one duplicate
			clean.Name += "'"
		}
		taken[clean.Name] = true
		changed = changed || clean.Name != m.Name || !bytes.Equal(clean.Value, m.Value)
		members[i] = clean
	}
	if !changed {
		return value
	}
	return userjson.Object(members...)
}

func (s redactor) mayHold(value []byte) bool {
	return slices.ContainsFunc(s.long, func(secret string) bool {
		return bytes.IndexByte(value, '\\') >= 0 || bytes.Contains(value, []byte(secret))
	})
}
