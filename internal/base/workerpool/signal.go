package workerpool

// SendSignal sends to signals unless its buffer is full, so signals coalesce until one is received. It never blocks.
func SendSignal(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}
