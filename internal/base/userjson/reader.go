package userjson

import "bytes"

// A Reader is what is left of JSON that is known to be valid. It finds where values end, and checks
// nothing, which is several times faster than Members and Elements. Other input gives nonsense, and no panic.
type Reader []byte

func (r *Reader) skip() {
	rest := *r
	for len(rest) > 0 && (rest[0] == ',' || rest[0] == ':' || rest[0] <= ' ') {
		rest = rest[1:]
	}
	*r = rest
}

// Enter passes the bracket that opens the next value, if it is that one.
func (r *Reader) Enter(bracket byte) bool {
	if r.skip(); len(*r) == 0 || (*r)[0] != bracket {
		return false
	}
	*r = (*r)[1:]
	return true
}

// Next returns the next name or value, as it is written. At the end of an object or a list it passes the bracket, and returns nil.
func (r *Reader) Next() []byte {
	r.skip()
	doc, end := *r, 0
	if len(doc) == 0 {
		return nil
	}
	switch doc[0] {
	case '}', ']':
		*r = doc[1:]
		return nil
	case '"':
		end = stringEnd(doc, 0)
	case '{', '[':
		end = containerEnd(doc)
	default:
		for end < len(doc) && doc[end] != ',' && doc[end] != '}' && doc[end] != ']' && doc[end] > ' ' {
			end++
		}
	}
	*r = doc[end:]
	return doc[:end:end]
}

func containerEnd(doc []byte) (end int) {
	for depth := 0; end < len(doc); end++ {
		switch doc[end] {
		case '"':
			end = stringEnd(doc, end) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return end + 1
			}
		}
	}
	return end
}

// stringEnd returns the offset after the string that opens at start.
func stringEnd(doc []byte, start int) int {
	for end := start + 1; ; end++ {
		n := bytes.IndexByte(doc[end:], '"')
		if n < 0 {
			return len(doc)
		}
		end += n
		escapes := 0
		for doc[end-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return end + 1
		}
	}
}

// Unquoted returns the text of a value that is known to be valid, if it is a string.
func Unquoted(value []byte) (text []byte, ok bool) {
	if len(value) < len(`""`) || value[0] != '"' {
		return nil, false
	}
	return unquote(value), true
}
