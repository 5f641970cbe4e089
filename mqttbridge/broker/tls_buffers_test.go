package broker

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http/httptest"
	"reflect"
	"testing"
)

func TestTLSConnectionWorksAfterItsBuffersAreReleased(t *testing.T) {
	certificateSource := httptest.NewTLSServer(nil)
	defer certificateSource.Close()
	clientSocket, serverSocket := net.Pipe()
	defer func() { _ = clientSocket.Close() }()
	server := tls.Server(serverSocket, certificateSource.TLS)
	client := tls.Client(clientSocket, &tls.Config{InsecureSkipVerify: true})
	messages := [][]byte{[]byte("first"), bytes.Repeat([]byte("large"), 10_000), []byte("last")}
	go func() {
		for _, message := range messages {
			_, _ = client.Write(message) // the read below reports a failure
		}
	}()
	for index, expected := range messages {
		actual := make([]byte, len(expected))
		if _, err := io.ReadFull(server, actual); err != nil || !bytes.Equal(actual, expected) {
			t.Fatalf("message %d differs, or its read failed: %v", index, err)
		}
		releaseTLSBuffers(server)
		for _, name := range []string{"rawInput", "hand"} {
			capacity := reflect.ValueOf(server).Elem().FieldByName(name).FieldByName("buf").Cap()
			if capacity > maxIdleTLSBufferBytes {
				t.Errorf("after message %d, %s keeps %d bytes", index, name, capacity)
			}
		}
	}
}
