package bus

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twoway/twoway/internal/cluster/wire"
)

type currentBody struct {
	Text string `cbor:"1,keyasint"`
}

type newerBody struct {
	Text  string `cbor:"1,keyasint"`
	Extra []int  `cbor:"2,keyasint"`
}

func encodeBatch(sender string, version int, kindsAndBodies ...any) []byte {
	var batch bytes.Buffer
	wire.Encode(&batch, wire.Header{Sender: sender, Version: version})
	for _, value := range kindsAndBodies {
		wire.Encode(&batch, value)
	}
	return batch.Bytes()
}

func TestReceiveFrameSkipsUnsupportedMessages(t *testing.T) {
	b := New(nil, "self")
	var actual []string
	NewTopic(b, "known", func(sender string, body *currentBody) { actual = append(actual, sender+":"+body.Text) })
	extended := newerBody{"not UTF-8: \xff", []int{1}}
	b.receiveFrame(encodeBatch("newer", wire.Version+1, "unknown", newerBody{}, "known", extended))
	b.receiveFrame(encodeBatch("older", wire.MinVersion-1, "known", currentBody{"unsupported version"}))
	if expected := []string{"newer:not UTF-8: \xff"}; !slices.Equal(actual, expected) {
		t.Errorf("received %q, expected %q", actual, expected)
	}
}

func encodeFragment(batchID uint64, batch []byte, offset, end int) []byte {
	var frame bytes.Buffer
	fragment := &wire.Fragment{BatchID: batchID, BatchSize: len(batch), Offset: offset}
	wire.Encode(&frame, wire.Header{Sender: "peer", Version: wire.Version, Fragment: fragment})
	return append(frame.Bytes(), batch[offset:end]...)
}

func encodeMessage(text string) []byte {
	var batch bytes.Buffer
	wire.Encode(&batch, "known")
	wire.Encode(&batch, currentBody{text})
	return batch.Bytes()
}

func TestReceiveFrameDiscardsBatchWithLostFragment(t *testing.T) {
	b := New(nil, "self")
	budget := &countingBudget{}
	b.SetByteBudget(budget)
	var actual []string
	NewTopic(b, "known", func(_ string, body *currentBody) { actual = append(actual, body.Text) })
	first, second := encodeMessage("open the door"), encodeMessage("stop the pump")
	size := len(first)
	for _, frame := range [][]byte{
		encodeFragment(1, first, 0, 14), encodeFragment(2, second, 14, size), // the halves of different batches
		encodeFragment(3, first, 0, 10), encodeFragment(3, first, 14, size), // without the middle
		encodeFragment(4, first, 0, 14), // without the end
		encodeFragment(5, second, 0, 14), encodeFragment(5, second, 14, size),
	} {
		b.receiveFrame(frame)
	}
	if expected := []string{"stop the pump"}; !slices.Equal(actual, expected) || budget.Load() != 0 {
		t.Errorf("received %q and holds %d bytes, expected %q and 0", actual, budget.Load(), expected)
	}
}

func FuzzReceiveFrame(f *testing.F) {
	batch := encodeMessage("text")
	f.Add(encodeBatch("peer", wire.Version, "unknown", newerBody{}, "known", newerBody{"text", []int{1}}), []byte{})
	f.Add(encodeFragment(1, batch, 0, 5), encodeFragment(1, batch, 5, len(batch)))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		b := New(&Redis{isClosed: true}, "self")
		budget := &countingBudget{}
		b.SetByteBudget(budget)
		messageCount := 0
		NewTopic(b, "known", func(string, *newerBody) { messageCount++ })
		b.receiveFrame(first)
		b.receiveFrame(second)
		size := len(first) + len(second)
		if messageCount > size/len("known") || budget.Load() > int64(size) {
			t.Errorf("decoded %d messages and holds %d bytes, from %d bytes", messageCount, budget.Load(), size)
		}
	})
}
