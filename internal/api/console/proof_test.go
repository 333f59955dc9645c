package console_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"example.com/amends/client"
)

func TestAServerOnAnotherPortReadsNothingWithTheCookie(t *testing.T) {
	s := openShop(t)
	asked := s.do(client.StateAwaitingApproval, "", mail("a@example.com"))
	page := "/intents/" + asked.ID
	cookies := make(chan string, 1)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/visit" {
			cookies <- r.Header.Get("Cookie")
		}
		fmt.Fprintf(w, `<!doctype html><a href="%s">look</a>`, s.URL()+page)
	}))
	defer other.Close()
	b := openBrowser(t, s.URL())
	b.expect(other.URL[strings.LastIndex(other.URL, ":"):])
	b.signIn(s.link())
	run(b, chromedp.Navigate(other.URL+"/visit"))
	cookie := <-cookies
	contains(t, cookie, "amends-")

	v := s.visitor()
	for _, got := range []answer{
		v.get("/inbox", "Cookie", cookie, "Amends-Proof", ""), v.get(page+"/receipt.json", "Cookie", cookie, "Amends-Proof", ""),
		v.get("/inbox", "Cookie", cookie, "Amends-Proof", "a guess"),
		v.send(http.MethodPost, "/halt", url.Values{"scope": {"all"}}, "Cookie", cookie),
	} {
		equal(t, "the cookie alone reads "+got.body, strings.Contains(got.body, "a@example.com") || strings.Contains(got.body, "data-viewer"), false)
	}

	t.Log("a link from another site")
	run(b, chromedp.Navigate(strings.Replace(other.URL, "127.0.0.1", "localhost", 1)))
	b.press("a")
	contains(t, b.text("main"), "a@example.com")

	t.Log("a hard reload")
	b.open(page) // a reload of that link would again count as coming from the other site
	b.leave(command("Page.reload", map[string]bool{"ignoreCache": true}))
	contains(t, b.text("main"), "a@example.com")
	b.open(page + "/receipt.json")
	contains(t, b.text("body"), "a@example.com")

	t.Log("a browser that has dropped the worker")
	b.open(page)
	run(b, chromedp.Evaluate[bool](`navigator.serviceWorker.ready.then(r => r.unregister()).then(() => window.dropped = true), true`))
	b.await("window.dropped")
	b.leave(command("Page.reload", map[string]bool{}))
	contains(t, b.text("main"), "a@example.com")
}

func TestABrowserWithoutWorkersProvesItsReadsToo(t *testing.T) {
	s := openShop(t)
	asked := s.do(client.StateAwaitingApproval, "", mail("a@example.com"))
	page := "/intents/" + asked.ID
	b := openBrowser(t, s.URL())
	run(b, command("Page.addScriptToEvaluateOnNewDocument", map[string]string{"source": "delete Navigator.prototype.serviceWorker"}))
	b.signIn(s.link())
	b.open(page + "/receipt.json")
	contains(t, b.text("body"), "a@example.com")
	b.open(page)
	contains(t, b.text("main"), "a@example.com")
	equal(t, "it has a worker", b.holds(`"serviceWorker" in navigator`), false)
	b.await(`fetch(location.href).then(r => r.text()).then(text => window.byCookie = text), window.byCookie`)
	equal(t, "the cookie alone reads it", b.holds(`byCookie.includes("a@example.com")`), false)
	b.press("button[value=approve]")
	b.awaitText("main", "intent committed")
}

func command(method string, params any) chromedp.Action[chromedp.Void] {
	return func(ctx context.Context, t *chromedp.Target) (chromedp.Void, error) {
		return chromedp.Void{}, t.Call(ctx, method, params, nil)
	}
}
