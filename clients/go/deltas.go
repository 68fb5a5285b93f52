package tenter

import "tenter.example/tenter/tenterv1"

// freshDeltas takes out of deltas what the reader has had, since each new connection begins with the text so far and a
// reader may just print them. By the seq of each open call, it holds where the last delta ended.
type freshDeltas map[uint64]deltaEnd

type deltaEnd struct {
	attempt uint32
	offset  uint64
}

// trim reports whether any of the delta is left.
func (f freshDeltas) trim(delta *tenterv1.Delta) bool {
	if heard := f[delta.Call]; heard.attempt == delta.Attempt && heard.offset > delta.Offset {
		repeated := min(heard.offset-delta.Offset, uint64(len(delta.Text)))
		delta.Offset, delta.Text = heard.offset, delta.Text[repeated:]
	}
	if delta.Text == "" {
		return false
	}
	f[delta.Call] = deltaEnd{delta.Attempt, delta.Offset + uint64(len(delta.Text))}
	return true
}

func (f freshDeltas) note(event *tenterv1.Event) { delete(f, event.GetLlmResult().GetCall()) }
