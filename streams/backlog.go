package streams

import "context"

// Backlogs returns how many messages each subscriber has yet to acknowledge.
func (f *Feed) Backlogs(ctx context.Context) (map[string]uint64, error) {
	stream, err := f.source.js.Stream(ctx, f.source.name)
	if err != nil {
		return nil, err
	}
	backlogs, consumers := map[string]uint64{}, stream.ListConsumers(ctx)
	for info := range consumers.Info() {
		if info.Config.Durable != "" {
			backlogs[info.Name] = info.NumPending + uint64(info.NumAckPending)
		}
	}
	return backlogs, consumers.Err()
}
