package api

import (
	"cmp"
	"time"

	"example.com/amends/client"
	"example.com/amends/events"
	"example.com/amends/projector"
)

const (
	periodsDefault  = 24
	outcomesSpanMax = 92 * 24 * time.Hour
)

func countOutcomes(r *request, q client.OutcomesRequest) (*client.OutcomesReply, error) {
	every, periods := cmp.Or(time.Duration(q.Every), time.Hour), cmp.Or(q.Periods, periodsDefault)
	switch {
	case every%projector.OutcomesGrain != 0:
		return nil, invalid("field /every: it must be a multiple of 5m")
	case periods < 0 || periods > limitMax:
		return nil, invalid("field /periods: it must be from 1 to %d", limitMax)
	case every > outcomesSpanMax/time.Duration(periods):
		return nil, invalid("%d periods of %s are more than the limit of %s; ask for fewer or shorter ones",
			periods, client.Duration(every), client.Duration(outcomesSpanMax))
	}
	reply := &client.OutcomesReply{Periods: make([]client.Period, periods)}
	start := time.Now().UTC().Truncate(every).Add(-every * time.Duration(periods-1))
	return reply, r.view(func(v *projector.View) error {
		for i := range reply.Periods {
			o, err := v.Outcomes(events.At(start), events.At(start.Add(every)))
			if err != nil {
				return err
			}
			reply.Periods[i] = client.Period{
				Start: start, Committed: o.Committed, Refused: o.Refused, Aborted: o.Aborted, Compensated: o.Compensated, Partial: o.Partial,
			}
			start = start.Add(every)
		}
		return nil
	})
}
