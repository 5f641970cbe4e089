package netpoll

// ErrWouldBlock is the error of a non-blocking read without data. It is a temporary net.Error, after which crypto/tls
// can read again.
var ErrWouldBlock error = wouldBlockError{}

type wouldBlockError struct{}

func (wouldBlockError) Error() string   { return "the socket has no data" }
func (wouldBlockError) Timeout() bool   { return true }
func (wouldBlockError) Temporary() bool { return true }
