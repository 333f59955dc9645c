// Package sqltext splits a PostgreSQL statement into its names and strings. It does not parse:
// what a statement means is for the database to say. It assumes standard_conforming_strings.
package sqltext

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// NameBytesMax is where PostgreSQL silently cuts a name short.
const NameBytesMax = 63

// A Kind is what a Token is.
type Kind int

// The kinds. A number is a sign, and so is each character of an operator.
const (
	Word   Kind = iota // a keyword or a name, in lower case
	Quoted             // a name that was in double quotes
	String             // with its parts joined, and any escapes as they are written
	Sign
)

// A Token is one part of a statement.
type Token struct {
	Kind Kind
	Text string
	// Written is what stands between the first and the last quote of a String or a Quoted, letter for letter.
	Written string
	Quote   string // which stands on either side of that
}

// IsName reports whether t may name something.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Quoted }

// Is reports whether t is one of some keywords or signs.
func (t Token) Is(texts ...string) bool {
	return (t.Kind == Word || t.Kind == Sign) && slices.Contains(texts, t.Text)
}

// A Statement is its tokens, without comments.
type Statement []Token

// At returns a token, or past either end one that is nothing.
func (s Statement) At(i int) Token {
	if i < 0 || i >= len(s) {
		return Token{Kind: Sign}
	}
	return s[i]
}

// Verb returns the first keyword.
func (s Statement) Verb() string {
	if i := slices.IndexFunc(s, func(t Token) bool { return !t.Is("(") }); s.At(i).Kind == Word {
		return s[i].Text
	}
	return ""
}

// Has reports whether s has any of some keywords or signs.
func (s Statement) Has(texts ...string) bool {
	return slices.ContainsFunc(s, func(t Token) bool { return t.Is(texts...) })
}

// Names returns all that may be a name.
func (s Statement) Names() map[string]bool {
	names := map[string]bool{}
	for _, t := range s {
		if t.IsName() {
			names[t.Text] = true
		}
	}
	return names
}

// Calls returns the names that may be those of functions. PostgreSQL reads (x).f as f(x).
func (s Statement) Calls() (names []string) {
	for i, t := range s {
		if t.IsName() && (s.At(i+1).Is("(") || s.At(i-1).Is(".")) {
			names = append(names, t.Text)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var (
	dollarQuote = regexp.MustCompile(`^\$(?:[A-Za-z_[:^ascii:]](?:\w|[[:^ascii:]])*)?\$`)
	// continued is what joins two strings into one, so that the second keeps the escapes of the first.
	continued = regexp.MustCompile(`^(?:[ \t\f\v]|--[^\n\r]*)*[\n\r](?:[ \t\f\v\n\r]|--[^\n\r]*[\n\r])*'`)
	// number must not run into a word: some versions read that as two tokens, and others refuse it.
	number = regexp.MustCompile(`^(?:0[xXoObB]\w+|[\d_]+(?:\.[\d_]*)?(?:[eE][-+]?\d+)?)`)

	errUnended = errors.New("a quote or a comment is not closed")
)

// Split returns the tokens of sql. With an error, it returns those before it.
func Split(sql string) (s Statement, err error) {
	if strings.ContainsRune(sql, 0) {
		return nil, errors.New("it holds a NUL character")
	}
	for sql != "" && err == nil {
		t := Token{Kind: Sign}
		switch c := sql[0]; {
		case c <= ' ':
			sql = sql[1:]
			continue
		case strings.HasPrefix(sql, "--"):
			sql = strings.TrimLeftFunc(sql, func(r rune) bool { return r != '\n' && r != '\r' })
			continue
		case strings.HasPrefix(sql, "/*"):
			sql, err = skipComment(sql)
			continue
		case c == '\'':
			t.Kind, t.Quote = String, "'"
			t.Text, t.Written, sql, err = cutQuoted(sql, false)
		case c|0x20 == 'e' && strings.HasPrefix(sql[1:], "'"):
			t.Kind, t.Quote = String, "'"
			t.Text, t.Written, sql, err = cutQuoted(sql[1:], true)
		case c|0x20 == 'u' && strings.HasPrefix(sql[1:], `&"`):
			return s, errors.New(`write a name as it is, not with U&"…"`)
		case c == '"':
			t.Text, t.Written, sql, err = cutQuoted(sql, false)
			t.Kind, t.Quote, t.Text = Quoted, `"`, cutName(t.Text)
		case c == '$' && dollarQuote.MatchString(sql):
			var closed bool
			t.Kind, t.Quote = String, dollarQuote.FindString(sql)
			if t.Text, sql, closed = strings.Cut(sql[len(t.Quote):], t.Quote); !closed {
				err = errUnended
			}
			t.Written = t.Text
		case startsWord(c):
			end := 1
			for end < len(sql) && (startsWord(sql[end]) || isDigit(sql[end]) || sql[end] == '$') {
				end++
			}
			t, sql = Token{Kind: Word, Text: cutName(strings.Map(lowerASCII, sql[:end]))}, sql[end:]
		case isDigit(c):
			t.Text = number.FindString(sql)
			if sql = sql[len(t.Text):]; sql != "" && startsWord(sql[0]) {
				return s, errors.New("put a space after a number")
			}
		default:
			t.Text, sql = sql[:1], sql[1:]
		}
		s = append(s, t)
	}
	return s, err
}

func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func startsWord(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= utf8.RuneSelf }

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r | 0x20
	}
	return r
}

func cutName(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), NameBytesMax)], "")
}

func skipComment(sql string) (rest string, err error) {
	for depth := 0; sql != ""; {
		switch {
		case strings.HasPrefix(sql, "/*"):
			depth, sql = depth+1, sql[2:]
		case strings.HasPrefix(sql, "*/"):
			if depth, sql = depth-1, sql[2:]; depth == 0 {
				return sql, nil
			}
		default:
			sql = sql[1:]
		}
	}
	return "", errUnended
}

// cutQuoted returns the text that starts with a quote, in which two of those are one, how that is written, and what follows it.
func cutQuoted(sql string, escapes bool) (text, written, rest string, err error) {
	var b strings.Builder
	for quote, i := sql[0], 1; i < len(sql); i++ {
		switch {
		case escapes && sql[i] == '\\' && i+1 < len(sql):
			b.WriteByte(sql[i])
			i++
		case sql[i] != quote:
		case i+1 < len(sql) && sql[i+1] == quote:
			i++
		case quote == '\'' && continued.MatchString(sql[i+1:]):
			i += len(continued.FindString(sql[i+1:]))
			continue
		default:
			return b.String(), sql[1:i], sql[i+1:], nil
		}
		b.WriteByte(sql[i])
	}
	return b.String(), sql[1:], "", errUnended
}
