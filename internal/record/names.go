package record

// KindPersistent is the Kind of a persistent command.
const KindPersistent = "persistent"

// Kinds lists what Kind returns.
var Kinds = []string{"twoway", "oneway", KindPersistent}

// Kind names the request's kind, for metrics and logs.
func (r *CallRequest) Kind() string {
	switch {
	case r.Persistent:
		return KindPersistent
	case r.OneWay:
		return "oneway"
	}
	return "twoway"
}

// The outcome labels that are not error codes.
const (
	OK       = "ok"
	Replayed = "replayed"
	Skipped  = "skipped" // by its batch
)

// Name returns the outcome label for metrics and logs.
func (r CallResult) Name() string {
	switch {
	case r.Replayed:
		return Replayed
	case r.IsSkipped:
		return Skipped
	case r.Err != nil:
		return string(r.Err.Code)
	}
	return OK
}
