package broker

import (
	"bytes"
	"crypto/tls"
	"reflect"
	"unsafe"
)

// maxIdleTLSBufferBytes fits the record of a small packet, so that such a packet allocates no buffer.
const maxIdleTLSBufferBytes = 1 << 10

// tlsBufferOffsets locates the read buffers in a tls.Conn. crypto/tls keeps them at the size of the largest record and
// handshake message, 4 KiB after a post-quantum handshake, and has no API to release them.
var tlsBufferOffsets = findBufferOffsets(reflect.TypeFor[tls.Conn](), "rawInput", "hand")

func findBufferOffsets(structType reflect.Type, fieldNames ...string) (offsets []uintptr) {
	for _, name := range fieldNames {
		if field, ok := structType.FieldByName(name); ok && field.Type == reflect.TypeFor[bytes.Buffer]() {
			offsets = append(offsets, field.Offset)
		}
	}
	return offsets
}

// releaseTLSBuffers frees the large, empty read buffers of tlsConn. Only its reader may call it, between reads.
func releaseTLSBuffers(tlsConn *tls.Conn) {
	for _, offset := range tlsBufferOffsets {
		buffer := (*bytes.Buffer)(unsafe.Add(unsafe.Pointer(tlsConn), offset))
		if buffer.Len() == 0 && buffer.Cap() > maxIdleTLSBufferBytes {
			*buffer = bytes.Buffer{}
		}
	}
}
