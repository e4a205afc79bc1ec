package sqlitedb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync"

	"github.com/errand/errand/store"
)

const (
	topicBits    = 8
	stampSize    = 8
	hintFileSize = topicBits * stampSize
)

// hintFile is a small file beside the database, with a random stamp for each topic.
// To send a topic is to replace its stamp. Only a process that watches creates the file.
//
// Processes take no lock on it. If two send one topic within microseconds, one of them
// may miss the other's, and then learns of that work at its next poll.
type hintFile struct {
	path, database string

	mu   sync.Mutex
	seen [topicBits]uint64 // These are the stamps that this store last read or wrote.
}

func newHintFile(database string) *hintFile {
	return &hintFile{path: database + "-hints", database: database}
}

// create makes the file unless it exists, for the same users as the database.
// It fails if the file that is there cannot be used.
func (f *hintFile) create() error {
	if err := f.check(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	database, err := os.Stat(f.database)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(f.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	copyOwner(file, database)
	return errors.Join(file.Chmod(database.Mode().Perm()), file.Close())
}

// check returns what keeps this process from using the file, if anything.
func (f *hintFile) check() error {
	file, err := f.open()
	if err != nil {
		return err
	}
	return file.Close()
}

// open refuses what cannot be a hint file, such as a link or a backup of that name.
func (f *hintFile) open() (*os.File, error) {
	info, err := os.Lstat(f.path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > hintFileSize {
		return nil, fmt.Errorf("%q is not a file that errand made", f.path)
	}
	return os.OpenFile(f.path, os.O_RDWR|noFollow, 0)
}

// update replaces the stamps of some topics, and returns the topics that others have sent
// since the last call. It opens the file each time, as Windows reports a write only at the close.
func (f *hintFile) update(send store.Topic) (heard store.Topic, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	file, err := f.open()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	var stamps [hintFileSize]byte // A stamp that was never written is zero.
	if _, err := file.Read(stamps[:]); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	for bit := range topicBits {
		topic, stamp := store.Topic(1)<<bit, stamps[bit*stampSize:][:stampSize]
		if binary.BigEndian.Uint64(stamp) != f.seen[bit] {
			heard |= topic
		}
		if send&topic != 0 {
			binary.BigEndian.PutUint64(stamp, rand.Uint64())
			_, writeErr := file.WriteAt(stamp, int64(bit*stampSize))
			err = errors.Join(err, writeErr)
		}
		f.seen[bit] = binary.BigEndian.Uint64(stamp)
	}
	return heard, err
}
