package console

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/amends/client"
	"example.com/amends/internal/userjson"
)

// formWait is how long a form waits for what comes of it. The next page follows the rest.
var formWait = client.Wait(3 * time.Second)

// A way is one answer to an intent that is stuck or unknown.
type way struct{ As, Label, Meaning string }

var (
	waysInDoubt = []way{
		{"applied", "It took effect", "You have seen it at the target. Amends records it as applied, and goes on."},
		{"not_applied", "It did not take effect", "You have checked that the target does not have it. A step then counts as failed, and the intent unwinds; an inverse is sent again."},
		{"retry", "Try again", "Amends asks the target again if it can, and otherwise sends the call again. If the first did land, it may take effect twice."},
		{"keep", "Leave it unknown", "Amends gives up on this step, and the receipt says that it may have taken effect and was not taken back."},
	}
	waysWhenStuck = []way{
		{"retry", "Try again", "You have mended the cause. Amends tries the same thing again."},
		{"keep", "Keep it as it is", "This step is not taken back, and the receipt says so. Amends goes on with the others."},
		{"force", "Take it back anyway", "Amends runs the inverse without looking for conflicts. Any later change is overwritten."},
		{"applied", "It is done", "You have seen to it by hand. Amends takes your word, sends nothing for it, and goes on."},
	}
	waysAfterBackup = []way{
		{"not_applied", "Nothing more happened", "The targets show nothing beyond what this ledger, which came from a backup, knows. The intent goes on from here."},
		{"keep", "Leave everything as it is", "The intent ends as partial, and nothing more is sent or taken back."},
	}
)

// waysOf explains the resolutions that a receipt offers, in its order.
func waysOf(r *client.Receipt) (ways []way) {
	known := waysWhenStuck
	if r.State == client.StateUnknown {
		if known = waysInDoubt; !slices.Contains(r.Resolutions, "applied") {
			known = waysAfterBackup
		}
	}
	for _, as := range r.Resolutions {
		found := way{As: as, Label: words(as)}
		if i := slices.IndexFunc(known, func(w way) bool { return w.As == as }); i >= 0 {
			found = known[i]
		}
		ways = append(ways, found)
	}
	return ways
}

func (v *visit) decision() client.DecisionRequest {
	return client.DecisionRequest{Intent: v.r.PathValue("id"), PlanHash: v.field("plan_hash"), Reason: v.field("reason"), Wait: formWait}
}

func approve(v *visit) error { return v.decide("approve", v.decision()) }

func deny(v *visit) error { return v.decide("deny", v.decision()) }

func cancel(v *visit) error {
	return v.decide("cancel", client.CancelRequest{Intent: v.r.PathValue("id"), Reason: v.field("reason"), Wait: formWait})
}

// resolve first makes sure that the intent still asks what the form did. "It
// took effect", said of one call, must not settle the next.
func resolve(v *visit) error {
	request := client.ResolveRequest{Intent: v.r.PathValue("id"), As: v.field("as"), Reason: v.field("reason"), Wait: formWait}
	if result := strings.TrimSpace(v.field("result")); result != "" && request.As == "applied" {
		if err := userjson.Check([]byte(result)); err != nil {
			return problem(http.StatusBadRequest, "The target's answer must be JSON: "+err.Error())
		}
		request.Result = []byte(result)
	}
	r, err := call[client.Receipt](v, "show", client.ShowRequest{Intent: request.Intent})
	if err != nil {
		return err
	}
	if v.intent(r).Question() != v.field("question") {
		return problem(http.StatusConflict, "The intent has moved on since that page was shown. Look at it again, and decide on what you see.")
	}
	return v.decide("resolve", request)
}

// decide tells the intent's state afterwards, and claims no more: an approval
// that came too late, or a cancel after the end, is answered with a receipt too.
func (v *visit) decide(verb string, request any) error {
	r, err := call[client.Receipt](v, verb, request)
	if err != nil {
		return err
	}
	if back := v.field("back"); back != "/intents/"+r.ID {
		return v.done(back, notice{Intent: r.ID, State: r.State, Happened: happened(r)})
	}
	return v.follow(r.ID)
}

// follow ends a form at an intent's own page, which says for itself what came of it.
func (v *visit) follow(intent string) error {
	http.Redirect(v.w, v.r, "/intents/"+intent, http.StatusSeeOther)
	return nil
}

// happened is the receipt's account, less its pointers to fields of the JSON.
func happened(r *client.Receipt) string {
	if text, cut := strings.CutSuffix(r.Happened, ": see not_undone."); cut {
		return text + "."
	}
	return r.Happened
}

// Account says in words where the intent stands.
func (in *intent) Account() string { return happened(in.Receipt) }
