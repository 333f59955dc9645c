package console

import (
	"net/http"
	"slices"
	"strings"

	"example.com/amends/client"
	"example.com/amends/internal/cli/render"
)

const (
	// followedHeader, in a page's request for news, lists the intents of its notices.
	followedHeader = "Amends-Followed"
	followedMax    = 5
)

// A notice tells on the next page what came of a form.
type notice struct {
	Text     string
	InFlight []client.OpenCall
	Typed    string // for the next page's form, where that takes the place of the one that was sent
}

// done ends a form with a notice.
func (v *pageRequest) done(path string, n notice) error {
	v.login.Notice = &n
	v.saveNotices()
	return v.redirect(path)
}

// follow ends a form that was about an intent. The pages from then on tell where that stands, until it needs a person or has ended.
func (v *pageRequest) follow(path, intent string) error {
	ids := append(slices.DeleteFunc(v.login.Followed, func(id string) bool { return id == intent }), intent)
	v.login.Followed = ids[max(0, len(ids)-followedMax):]
	v.saveNotices()
	return v.redirect(path)
}

func (v *pageRequest) saveNotices() {
	if err := v.console.logins.save(v.r.Context(), v.login); err != nil {
		v.console.options.Log.Warn().Err(err).Msg("a page of the console may lack its notice, or repeat it")
	}
}

func (v *pageRequest) addNotices(p *page) {
	if v.login == nil || v.Overview == nil || v.r.Method != http.MethodGet {
		return
	}
	ids := v.login.Followed
	if v.wantsNews() {
		ids = strings.Fields(v.r.Header.Get(followedHeader))
	}
	var moving []string
	for _, id := range ids[:min(len(ids), followedMax)] {
		r, err := call[client.Receipt](v, "show", client.ShowRequest{Intent: id})
		if err != nil || !r.Final() && !r.NeedsPerson && !render.AtRest(r) {
			moving = append(moving, id)
		}
		if err == nil && v.r.URL.Path != "/intents/"+id { // its own page says it all
			p.Followed = append(p.Followed, &intent{Receipt: r})
		}
	}
	if !v.wantsNews() && (v.login.Notice != nil || len(moving) != len(ids)) {
		p.Notice, v.login.Notice, v.login.Followed = v.login.Notice, nil, moving
		v.saveNotices()
	}
}
