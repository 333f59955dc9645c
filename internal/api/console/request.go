package console

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/amends/client"
	"example.com/amends/internal/api"
	"example.com/amends/internal/base/userjson"
)

const (
	// seenHeader marks a live page's request for news, and gives the viewer and the position that it shows.
	seenHeader = "Amends-Seen"
	// scriptHeader marks a form that the page's script has sent. That goes to the next page itself, or stays to show an error.
	scriptHeader = "Amends-Script"
	// proofHeader has the login's Proof in a request for a page.
	proofHeader = "Amends-Proof"
)

// A pageRequest is one request. Templates see its exported parts.
type pageRequest struct {
	*client.Overview // nil until the token is known to be good

	console *Console
	w       http.ResponseWriter
	r       *http.Request
	token   string
	login   *login
}

func (c *Console) newRequest(w http.ResponseWriter, r *http.Request) *pageRequest {
	return &pageRequest{console: c, w: w, r: r}
}

// signedIn asks the API about the token at every request, so that revoking it ends the sign-in.
func (c *Console) signedIn(to route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := c.newRequest(w, r)
		var err error
		if v.login, err = c.logins.find(r.Context(), signInKind, secretOf(r)); v.login != nil {
			if !v.proven() {
				v.askForProof()
				return
			}
			if err = v.identify(v.login.Token); err == nil {
				if err = v.confirm(); err != nil {
					v.login = nil // the page of this error tells of no intents
				}
			}
		} else if err == nil {
			v.signedOut()
			return
		}
		switch {
		case err != nil:
		case r.Method == http.MethodPost && v.field("viewer") != v.Viewer():
			err = problem(http.StatusConflict, fmt.Sprintf("That page was shown to someone else, and this browser is now signed in to %s as %s. Look at it again.", v.Tenant, v.Name))
		case r.Method != http.MethodPost && !v.Can(to.verb): // a form is left for the API to refuse, and so to record
			err = problem(http.StatusForbidden, "This is not for the role "+v.Role+". Sign in with an operator's token, or ask an operator.")
		case r.Method == http.MethodGet && r.Header.Get(seenHeader) == fmt.Sprint(v.Viewer(), " ", v.Position):
			w.WriteHeader(http.StatusNoContent)
		default:
			err = to.serve(v)
		}
		if why, ok := errors.AsType[*client.Error](err); ok && why.Status == http.StatusUnauthorized {
			_, _ = c.logins.spend(r.Context(), signInKind, secretOf(r)) // its token opens nothing any more
			v.signedOut()
		} else if err != nil {
			v.fail(err)
		}
	}
}

// proven reports whether a request shows, as far as its sign-in demands, that it comes from the browser that signed in.
func (v *pageRequest) proven() bool {
	proof := v.r.Header.Get(proofHeader)
	if v.r.Method == http.MethodPost {
		proof = v.field("proof")
	} else if v.login.Proof == "" {
		return true
	}
	return subtle.ConstantTimeCompare([]byte(proof), []byte(v.login.Proof)) == 1
}

// askForProof answers one who may have only the cookie, and so tells nothing of the tenant or the viewer.
func (v *pageRequest) askForProof() {
	switch v.login = nil; {
	case v.r.Method == http.MethodPost:
		v.fail(problem(http.StatusForbidden, "This form did not come from the browser that signed in. Reload the page, and sign in again."))
	case v.r.Header.Get(proofHeader) != "": // the browser has lost its storage
		v.signedOut()
	default: // the browser has no worker, or has passed it by
		v.render(http.StatusOK, page{Title: "Loading", template: "unproven"})
	}
}

func (v *pageRequest) signedOut() {
	if v.r.Method == http.MethodPost {
		v.askToSignIn(http.StatusUnauthorized, v.field("back"), "You are signed out, so nothing was done.")
		return
	}
	v.askToSignIn(http.StatusOK, v.r.URL.RequestURI(), "")
}

func (v *pageRequest) identify(token string) (err error) {
	if v.token = token; token == "" {
		return &client.Error{Status: http.StatusUnauthorized, Code: "unauthorized", Message: "a token is needed"}
	}
	v.Overview, err = call[client.Overview](v, "overview", struct{}{})
	if why, ok := errors.AsType[*client.Error](err); ok && why.Status == http.StatusForbidden {
		why.Message = "the console is for operators, approvers and auditors, and this token has another role"
	}
	return err
}

// Viewer names whom a page is shown to. A browser's tabs share one sign-in, so
// a form counts only if it was shown to whoever is signed in when it is sent.
func (v *pageRequest) Viewer() string { return url.QueryEscape(v.Tenant + "/" + v.Role + ":" + v.Name) }

var verbs = func() map[string]api.Verb {
	byName := map[string]api.Verb{}
	for _, verb := range api.Verbs() {
		byName[verb.Name] = verb
	}
	return byName
}()

// Can reports whether the viewer's role may use a verb. It picks what to show; the API decides.
func (v *pageRequest) Can(name string) bool {
	verb := verbs[name]
	return v.Overview != nil && verb.Allows(v.Role)
}

func (v *pageRequest) callRaw(verb string, request any) ([]byte, error) {
	body, err := userjson.Encode(request)
	if err != nil {
		return nil, fmt.Errorf("encode the request of %s: %w", verb, err)
	}
	return v.console.options.Call(v.r.Context(), v.token, verb, body)
}

func call[Reply any](v *pageRequest, verb string, request any) (*Reply, error) {
	raw, err := v.callRaw(verb, request)
	if err != nil {
		return nil, err
	}
	reply := new(Reply)
	if err := json.Unmarshal(raw, reply); err != nil {
		return nil, fmt.Errorf("decode the reply to %s: %w", verb, err)
	}
	return reply, nil
}

// field returns a value of a posted form.
func (v *pageRequest) field(name string) string { return v.r.PostForm.Get(name) }

// Param returns a value of the query.
func (v *pageRequest) Param(name string) string { return v.r.Form.Get(name) }

// With returns this page's address with one parameter changed, or left out if value is empty.
func (v *pageRequest) With(name, value string) string {
	query := v.r.URL.Query()
	if query.Set(name, value); value == "" {
		query.Del(name)
	}
	return address(v.r.URL.Path, query)
}

func address(path string, query url.Values) string {
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

func (v *pageRequest) wantsNews() bool { return v.r.Header.Get(seenHeader) != "" }

// redirect ends a form by sending the browser to a page, so that reloading repeats nothing.
func (v *pageRequest) redirect(path string) error {
	status := http.StatusSeeOther
	if v.r.Header.Get(scriptHeader) != "" {
		status = http.StatusNoContent
	}
	v.w.Header().Set("Location", localPath(path))
	v.w.WriteHeader(status)
	return nil
}

// problem is the console's own no, in the form of the API's.
func problem(status int, message string) error {
	return &client.Error{Status: status, Message: message}
}

func (v *pageRequest) explain(err error) *client.Error {
	if why, ok := errors.AsType[*client.Error](err); ok {
		return why
	}
	v.console.options.Log.Error().Err(err).Str("route", v.r.Pattern).Msg("console request failed")
	return &client.Error{Status: http.StatusInternalServerError, Code: "internal", Message: "the console met a fault of its own, and the server's log has the cause"}
}

type problemPage struct {
	Message, Back string
	Typed         []string // in the form, for a browser that has left it
}

func (v *pageRequest) fail(err error) {
	why := v.explain(err)
	p := problemPage{Message: sentence(why.Message), Back: localPath(v.field("back"))}
	title := "This page cannot be shown"
	if v.r.Method == http.MethodPost {
		title, p.Typed = "Nothing was done", v.typed()
		switch why.Status {
		case http.StatusInternalServerError, http.StatusGatewayTimeout:
			title = "It is not known whether that was done"
		}
	}
	v.render(why.Status, page{Title: title, template: "problem", Data: p})
}

// typed returns what a person wrote in a posted form.
func (v *pageRequest) typed() []string {
	texts := []string{v.field("reason"), v.field("note"), v.field("name"), v.field("result." + v.field("as"))}
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// sentence makes a sentence of one of the API's messages.
func sentence(message string) string {
	if message == "" {
		return ""
	}
	if first := message[0]; first >= 'a' && first <= 'z' {
		message = string(first-'a'+'A') + message[1:]
	}
	return strings.TrimRight(message, ". ") + "."
}
