package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"

	"example.com/amends/client"
)

//go:embed assets pages
var files embed.FS

// templates has each page with the parts that all share, whose names begin with "part".
// They are parsed at first use, since most commands never need them.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "pages/part-*.html"))
	names, _ := fs.Glob(files, "pages/*.html") // the pattern is well formed
	all := map[string]*template.Template{}
	for _, name := range names {
		if base := strings.TrimSuffix(path.Base(name), ".html"); !strings.HasPrefix(base, "part-") {
			all[base] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
		}
	}
	return all
})

// A page is what a template is given.
type page struct {
	Title   string // never an agent's text
	Tab     string
	Live    bool // its content follows the ledger. The frame around it always does.
	Data    any
	Filters *filters
	Problem string // with what was typed. The page then has its form, and nothing that the form asked for.

	Request  *pageRequest
	Notice   *notice
	Followed []*intent
	template string
}

// Name tells the page from those of other kinds.
func (p page) Name() string { return p.template }

func (v *pageRequest) show(p page) error {
	v.render(http.StatusOK, p)
	return nil
}

// showForm shows a page whose form chooses its content. If what was typed there is at fault, it stays, with the error.
func (v *pageRequest) showForm(p page, err error) error {
	if err == nil {
		return v.show(p)
	}
	why, ok := errors.AsType[*client.Error](err)
	if !ok || why.Status != http.StatusBadRequest && why.Status != http.StatusNotFound {
		return err
	}
	p.Problem, p.Live = sentence(why.Message), false
	v.render(why.Status, p)
	return nil
}

func (v *pageRequest) render(status int, p page) {
	p.Request = v
	v.addNotices(&p)
	var out bytes.Buffer
	if err := templates()[p.template].ExecuteTemplate(&out, "frame", p); err != nil {
		why := v.explain(err)
		http.Error(v.w, why.Message, why.Status)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = v.w.Write(reveal(v.addViewer(out.Bytes()))) // a browser that has gone can ask again
}

var actingForm = regexp.MustCompile(`<form [^>]*method="post"[^>]*>`)

// addViewer puts the Viewer in each form that acts. Like reveal, it works on the whole page.
func (v *pageRequest) addViewer(html []byte) []byte {
	if v.Overview == nil {
		return html
	}
	return actingForm.ReplaceAll(html, fmt.Appendf(nil, `$0<input type="hidden" name="viewer" value="%s">`, v.Viewer()))
}

// reveal spells out, in a page's text, the characters that cannot be seen or that
// reorder others. It works on the whole page, so that no template can forget it.
// html/template has escaped every < and > that is not part of a tag.
func reveal(html []byte) []byte {
	out, inTag := make([]byte, 0, len(html)), false
	for _, r := range string(html) {
		if inTag = r == '<' || inTag && r != '>'; !inTag && unseen(r) {
			out = fmt.Appendf(out, `<span class="unseen">U+%04X</span>`, r)
		} else {
			out = append(out, string(r)...)
		}
	}
	return out
}

func unseen(r rune) bool {
	const emojiStyle = '\ufe0f'
	if r >= ' ' && r <= '~' || r == '\n' || r == '\t' || r == emojiStyle {
		return false
	}
	return !unicode.IsGraphic(r) || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	if name == "worker.js" {
		w.Header().Set("Service-Worker-Allowed", "/")
	}
	w.Header().Set("ETag", fmt.Sprintf(`"%.8x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
