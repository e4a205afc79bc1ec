package private

import (
	"errors"
	"io"
	"os"
)

// Write fills a new private file and syncs it. It removes the file after a failure.
// If the path exists, its error matches fs.ErrExist.
func Write(path string, fill func(io.Writer) error) error {
	file, err := create(path)
	if err != nil {
		return err
	}
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
