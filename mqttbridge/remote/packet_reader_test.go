package remote

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"testing"
)

// FuzzPacketReader splits input into packets at each zero byte, and expects those within maxPacket to pass unchanged.
func FuzzPacketReader(f *testing.F) {
	f.Add([]byte("short\x00"+string(bytes.Repeat([]byte("long"), 100))+"\x00\x00last"), uint16(20))
	f.Add([]byte{0x30, 0xFF, 0xFF, 0xFF, 0xFF, 0x01}, uint16(8))
	f.Add([]byte{0x32, 6, 0, 1, 't', 0, 7, 'x', 0x32, 3, 0, 9, 0}, uint16(2))
	f.Fuzz(func(t *testing.T, input []byte, maxPacket uint16) {
		readAll := func(stream []byte) ([]byte, error) {
			return io.ReadAll(&packetReader{source: bufio.NewReader(bytes.NewReader(stream)), maxPacket: int(maxPacket)})
		}
		// A substitute may be larger than the packet that it replaces, which has at least 6 bytes.
		if output, _ := readAll(input); len(output) > 4*len(input) {
			t.Errorf("read %d bytes from a malformed stream of %d", len(output), len(input))
		}
		var stream, expected []byte
		for body := range bytes.SplitSeq(input, []byte{0}) {
			packet := append(binary.AppendUvarint([]byte{0x30}, uint64(len(body))), body...)
			stream = append(stream, packet...)
			if len(packet) <= int(maxPacket) {
				expected = append(expected, packet...)
			}
		}
		if actual, err := readAll(stream); err != nil || !bytes.Equal(actual, expected) {
			t.Errorf("read %q and %v, expected %q", actual, err, expected)
		}
	})
}
