package console

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/api/provider"
)

const proofBytesMax = 128

// LinkVerb is what a client calls for a Link. It is not in the table of verbs,
// because it is served only over HTTP, and only under a name at which the console is.
const LinkVerb = "console.link"

// A Link signs one browser in, once.
type Link struct {
	// URL is relative to the server's. Its secret is in the fragment, which a
	// browser does not send, so no log holds it and no GET spends it.
	URL     string    `json:"url"`
	Expires time.Time `json:"expires"`
}

// ServeLink answers LinkVerb for the holder of a token.
func (c *Console) ServeLink(w http.ResponseWriter, r *http.Request, token string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	v := c.newRequest(w, r)
	err := c.checkHost(r)
	if err != nil {
		err = &client.Error{Status: http.StatusForbidden, Code: "forbidden", Message: err.Error()}
	} else {
		err = v.identify(token)
	}
	code, expires := "", time.Now().Add(linkLifetime)
	if err == nil {
		code, err = c.logins.issue(r.Context(), linkKind, login{Token: token, Expires: expires})
	}
	if err != nil {
		why := v.explain(err)
		w.WriteHeader(why.Status)
		_ = json.NewEncoder(w).Encode(struct { // fails only if the caller has left
			Error *client.Error `json:"error"`
		}{why})
		return
	}
	_ = json.NewEncoder(w).Encode(Link{URL: "/sign-in#" + code, Expires: expires.UTC()})
}

type signInPage struct {
	Next, Problem string
	Providers     []providerChoice
	// Afar says that a link on another site led here, so that the browser withheld any cookie.
	Afar bool
}

func (c *Console) signInPage(w http.ResponseWriter, r *http.Request) {
	c.newRequest(w, r).askToSignIn(http.StatusOK, "/", "")
}

func (v *pageRequest) askToSignIn(status int, next, why string) {
	v.Overview = nil
	afar := v.r.Header.Get("Sec-Fetch-Site") == "cross-site"
	v.render(status, page{Title: "Sign in", template: "signin", Data: signInPage{Next: localPath(next), Problem: why, Afar: afar, Providers: v.console.providerChoices()}})
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	v := c.newRequest(w, r)
	next, token := v.field("next"), strings.Trim(v.field("token"), " \t\r\n\ufeff")
	if code := v.field("code"); code != "" {
		link, err := c.logins.spend(r.Context(), linkKind, code)
		if err != nil {
			v.fail(err)
			return
		}
		if link == nil {
			v.askToSignIn(http.StatusForbidden, next, "That link has been used, or has expired. Run amends console for a new one.")
			return
		}
		token = link.Token
	}
	v.signInWith(token, next, nil)
}

func (v *pageRequest) signInWith(token, next string, standing *provider.Standing) {
	c, w, r, proof := v.console, v.w, v.r, v.field("proof")
	if len(proof) > proofBytesMax {
		v.askToSignIn(http.StatusBadRequest, next, "Clear this site's data in the browser, and try again.")
		return
	}
	if err := v.identify(token); err != nil {
		why := v.explain(err)
		v.askToSignIn(why.Status, next, sentence(why.Message))
		return
	}
	secret := ""
	_, err := c.logins.spend(r.Context(), signInKind, secretOf(r))
	if err == nil {
		secret, err = c.logins.issue(r.Context(), signInKind, login{Token: token, Proof: proof, Standing: standing, Expires: time.Now().Add(signInLifetime)})
	}
	if err != nil {
		v.fail(err)
		return
	}
	setCookie(w, r, cookieName(r), secret, signInLifetime)
	http.Redirect(w, r, localPath(next), http.StatusSeeOther)
}

func (c *Console) signOut(w http.ResponseWriter, r *http.Request) {
	setCookie(w, r, cookieName(r), "", -time.Second)
	if _, err := c.logins.spend(r.Context(), signInKind, secretOf(r)); err != nil {
		c.options.Log.Warn().Err(err).Msg("a browser has signed out, but its sign-in stays until it expires")
	}
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// cookieName holds the port, so that two servers on one host keep their own sign-ins.
func cookieName(r *http.Request) string {
	return "amends-" + cmp.Or((&url.URL{Host: r.Host}).Port(), "console")
}

func secretOf(r *http.Request) string { return cookieValue(r, cookieName(r)) }

func cookieValue(r *http.Request, name string) string {
	cookie, err := r.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

func setCookie(w http.ResponseWriter, r *http.Request, name, value string, lasts time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(lasts / time.Second), HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: isSecure(r),
	})
}

// isSecure is for a form, whose Origin tells even if a proxy has ended the TLS.
func isSecure(r *http.Request) bool {
	return r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://")
}

var ownPath = regexp.MustCompile(`^/[a-z]+(/[A-Za-z0-9_-]+)?(\?[!-~]*)?$`)

// localPath returns path if it can only be a page of the console, and otherwise its first page.
func localPath(path string) string {
	if ownPath.MatchString(path) {
		return path
	}
	return "/"
}
