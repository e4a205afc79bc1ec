package storetest

import (
	"fmt"

	"github.com/errand/errand/store"
)

var oddKeys = []string{
	"", "\x00", "\x00\x00", "(", "+", "-", "1", "10", "2", "B", "[a", "a", "a\x00", "a\x00b", "a ", "a/1", "a/2", "b",
	"\x7f", "\x80", "é", "\xc3", "\xff", "\xff\x00", "\xff\xff",
}

func testBinaryRecords(r *rig) {
	values := [][]byte{nil, {}, {0}, everyByte(), []byte("12")}
	var records []store.Record
	for i, key := range oddKeys {
		records = append(records, store.Record{Key: key, Value: values[i%len(values)]})
	}
	r.set(records...)
	r.get("\xff", "absent", "", "a\x00", "a", "absent", "\xff", "A")
	for i, key := range oddKeys {
		r.scan(key, endOfKeys, 3)
		r.scan("", key, 100)
		r.scan(key, oddKeys[i*7%len(oddKeys)], 100)
	}
	r.set(store.Record{Key: oddKeys[3]}) // An empty value replaces a full one.
}

// The rig fails whenever a key gets a version for the second time.
func testRecordVersions(r *rig) {
	record := store.Record{Key: "key", Value: []byte("always the same")}
	earliest := r.set(record)
	for range 3 {
		r.accept(store.Change{DeleteRecords: r.set(record)})
		r.set(record)
		r.conflict(store.Change{CheckRecords: earliest})
		r.accept(store.Change{DeletePrefixes: []string{"k"}})
		r.accept(store.Change{DeletePrefixes: []string{"k"}, PutRecords: r.set(record)})
	}
}

func testRecordsDue(r *rig) {
	var records []store.Record
	for i, due := range []store.Time{epoch + 1, 0, epoch, store.EndOfTime - 1, epoch, 1, epoch + 2, epoch} {
		records = append(records, store.Record{Key: fmt.Sprint("due/", i), Value: []byte{byte(i)}, Due: due})
	}
	records = r.set(records...)
	check := func() {
		for _, until := range []store.Time{0, 1, epoch - 1, epoch, epoch + 1, store.EndOfTime - 2, store.EndOfTime} {
			r.due(until, 2)
			r.due(until, 100)
		}
	}
	check()
	records[0].Due, records[1].Due, records[2].Due = 0, 2, epoch+5
	r.accept(store.Change{PutRecords: records[:3], DeleteRecords: []store.Record{{Key: records[4].Key, Version: records[4].Version}}})
	check()
}
