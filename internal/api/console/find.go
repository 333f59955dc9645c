package console

import (
	"net/http"
	"strings"
	"unicode"

	"example.com/amends/client"
)

// idBytesMax is more than any id has.
const idBytesMax = 64

// typedID takes an id, or a short form of one, as it is copied from a page or a message.
func typedID(text string) string {
	return strings.ToLower(strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '…' || r == '.' }))
}

// A match is an intent or a session whose id fits a text.
type match struct{ Kind, ID string }

func (m match) Address() string { return "/" + m.Kind + "s/" + m.ID }

type matches struct {
	Found []match
	More  bool
}

// idsLike looks among the intents and the sessions that the viewer may open.
func (v *pageRequest) idsLike(text string) (m matches, err error) {
	like := typedID(text)
	if like == "" || len(like) > idBytesMax || strings.ContainsFunc(like, unicode.IsControl) {
		return m, nil
	}
	for _, kind := range []string{"intent", "session"} {
		reply, err := call[client.IDsReply](v, "ids", client.IDsRequest{Of: kind + "s", Like: like})
		if err != nil {
			return m, err
		}
		for _, id := range reply.IDs {
			m.Found = append(m.Found, match{kind, id})
		}
		m.More = m.More || reply.More
	}
	return m, nil
}

func find(v *pageRequest) error {
	m, err := v.idsLike(v.Param("id"))
	if err != nil {
		return err
	}
	if len(m.Found) == 1 {
		return v.redirect(m.Found[0].Address())
	}
	status := http.StatusOK
	if len(m.Found) == 0 {
		status = http.StatusNotFound
	}
	v.render(status, page{Title: "Find an id", template: "find", Data: m})
	return nil
}

// pathID returns the id in the page's path, which may be a short form.
func (v *pageRequest) pathID() string { return typedID(v.r.PathValue("id")) }

// toWholeID leads on from a short id, which may fit another tomorrow, and reports whether it did.
func (v *pageRequest) toWholeID(m match) bool {
	if v.r.PathValue("id") == m.ID {
		return false
	}
	http.Redirect(v.w, v.r, address(m.Address(), v.r.URL.Query()), http.StatusSeeOther)
	return true
}
