package record

import (
	"reflect"
	"testing"
)

// Every call allocates a Record, and the allocator's next size class is 288 bytes.
func TestRecordFitsIn256Bytes(t *testing.T) {
	if size := reflect.TypeFor[Record]().Size(); size > 256 {
		t.Errorf("a Record has %d bytes; move a rare field to PersistedState", size)
	}
}
