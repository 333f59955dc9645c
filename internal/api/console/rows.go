package console

import (
	"fmt"
	"maps"
	"net/url"
	"strconv"

	"example.com/amends/client"
	"example.com/amends/internal/cli/render"
)

// rowsPage returns the page of changed rows that the address asks for.
func (v *pageRequest) rowsPage() *client.RowsPage {
	number := func(name string) int {
		n, _ := strconv.Atoi(v.Param(name)) // anything else is the first page
		return max(n, 0)
	}
	return &client.RowsPage{Page: number("page"), Step: number("step"), Table: v.Param("table")}
}

// A grid is one page of the rows that a step changes in a table.
type grid struct {
	render.Grid
	ID    string
	Links []pageLink
}

type pageLink struct{ Text, Address string }

// gridsOf links to other pages at the address that shows the step: the intent's own, or that of this preview.
func (v *pageRequest) gridsOf(r *client.Receipt, n int) (grids []grid) {
	path, query := "/intents/"+r.ID, url.Values{}
	if r.DryRun {
		path, query = v.r.URL.Path, v.r.URL.Query()
	} else if back := v.inboxBehind(); back != "" {
		query.Set("back", back)
	}
	for i, t := range r.Steps[n-1].Tables {
		g := grid{Grid: render.GridOf(t), ID: fmt.Sprintf("rows-%s-%d-%d", r.ID, n, i)}
		link := func(text string, page int, offered bool) {
			if offered {
				to := url.Values{}
				maps.Copy(to, query)
				maps.Copy(to, url.Values{"step": {strconv.Itoa(n)}, "table": {t.Table}, "page": {strconv.Itoa(page)}})
				g.Links = append(g.Links, pageLink{text, address(path, to) + "#" + g.ID})
			}
		}
		link("Show them", 1, t.Page == 0 && t.Pages > 0)
		link("First", 1, t.Page > 1)
		link("Previous", t.Page-1, t.Page > 1 && t.Page <= t.Pages)
		link("Next", t.Page+1, t.Page > 0 && t.Page < t.Pages)
		link("Last", t.Pages, t.Page > 0 && t.Page < t.Pages)
		grids = append(grids, g)
	}
	return grids
}
