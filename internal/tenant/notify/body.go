package notify

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"example.com/amends/internal/catalog/diag"
	"example.com/amends/internal/config"
	"example.com/amends/internal/core/rules"
)

// noteCharsMax keeps a note well within the 3,000 characters that Slack takes in a section.
const noteCharsMax = 1000

// words says what waits. It holds only ids, and names from the config.
func (n Notice) words() string {
	what := n.stalled
	switch n.State {
	case rules.StateAwaitingApproval:
		why, _ := rules.WhyAsked(n.Rule)
		if what = "awaits approval, because " + why; n.Needs != "" {
			what += ". It needs " + n.Needs
		}
	case rules.StateStuck:
		what = "is stuck until an operator decides"
	case rules.StateUnknown:
		what = "has a call that may or may not have taken effect"
	}
	return diag.Clip(fmt.Sprintf("Intent %s %s.", n.Intent, what), 2*noteCharsMax)
}

// escape keeps Slack from reading a mention or a link into text.
var escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

func body(hook *config.Webhook, n Notice, now time.Time) ([]byte, error) {
	card := hook.ConsoleURL + "/intents/" + n.Intent
	text := escape(n.words()) + " " + card
	if hook.Slack {
		return json.Marshal(slackMessage{Text: text, Blocks: slackBlocks(n, card)})
	}
	return json.Marshal(struct {
		Type      string    `json:"type"`
		Timestamp time.Time `json:"timestamp"`
		Text      string    `json:"text"`
		URL       string    `json:"url"`
		Data      Notice    `json:"data"`
	}{"intent." + n.State, now, text, card, n})
}

type slackMessage struct {
	Text        string       `json:"text"` // for a notification; a channel shows the blocks
	Blocks      []slackBlock `json:"blocks"`
	UnfurlLinks bool         `json:"unfurl_links"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// slackBlocks puts all that an agent or a host chose in plain_text, where Slack makes nothing of markup.
func slackBlocks(n Notice, card string) []slackBlock {
	plain := func(text string) slackBlock { return slackBlock{"section", slackText{"plain_text", text}} }
	about := "An operator's undo"
	if n.Agent != "" {
		about = fmt.Sprintf("The agent %s, for %s", n.Agent, diag.Printable(n.Requester))
	}
	blocks := []slackBlock{plain(n.words()), plain(fmt.Sprintf("%s, in the tenant %s.", about, n.Tenant))}
	if n.note != "" {
		blocks = append(blocks, plain("Its note says: "+diag.Clip(diag.Printable(n.note), noteCharsMax)))
	}
	return append(blocks, slackBlock{"section", slackText{"mrkdwn", "<" + escape(card) + "|Open it in the console>"}})
}
