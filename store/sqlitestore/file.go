package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// prepareFile makes sure that there is a file at path, and returns its URI.
// Only SQLite opens it: closing any descriptor would drop the process's locks.
func prepareFile(ctx context.Context, path string, mustExist bool) (uri string, err error) {
	if path == "" || path == ":memory:" {
		return "", errors.New("a SQLite store needs the path of a file; memstore keeps jobs in memory")
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", err
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist) && mustExist:
		return "", fmt.Errorf("there is no errand store: %w", fs.ErrNotExist)
	case errors.Is(err, fs.ErrNotExist):
		return fileURI(path), create(ctx, path)
	case err != nil:
		return "", err
	case info.IsDir():
		return "", errors.New("it is a folder, not a database file")
	case !info.Mode().IsRegular() || info.Size() == 1: // SQLite would treat a file of one byte as empty.
		return "", errors.New("file is not a database")
	}
	return fileURI(path), checkOpens(ctx, path)
}

// checkOpens finds the cause when SQLite says only "unable to open database file".
func checkOpens(ctx context.Context, path string) error {
	err := connectOnce(ctx, fileURI(path)+"?mode=rw")
	if refusal, ok := errors.AsType[*sqlite.Error](err); !ok || refusal.Code() != sqlite3.SQLITE_CANTOPEN {
		return err
	}
	// What SQLite cannot open, it holds no locks on.
	switch file, cause := os.Open(path); {
	case errors.Is(cause, fs.ErrPermission):
		return fmt.Errorf("%w; the file must belong to the user that runs this program", cause)
	case cause != nil:
		return cause
	default:
		return errors.Join(err, file.Close())
	}
}

// create has SQLite make an empty file with the permissions of a private one.
// The write-ahead log later gets the same.
func create(ctx context.Context, path string) error {
	model, err := privateFileBeside(path)
	if err != nil {
		return err
	}
	defer os.Remove(model)
	escaped := strings.ReplaceAll(url.QueryEscape(model), "+", "%20") // SQLite does not read a plus as a space.
	return connectOnce(ctx, fileURI(path)+"?modeof="+escaped)
}

func connectOnce(ctx context.Context, uri string) error {
	return withConn(ctx, uri, func(*sql.Conn) error { return nil })
}

// privateFileBeside makes an empty file that only its owner can read.
func privateFileBeside(path string) (string, error) {
	folder := filepath.Dir(path)
	file, err := os.CreateTemp(folder, ".errand-*")
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the folder %q does not exist", folder)
	} else if err != nil {
		return "", fmt.Errorf("cannot create a file in the folder %q: %w", folder, errors.Unwrap(err))
	}
	return file.Name(), file.Close()
}

// fileURI escapes an absolute path, in which ?, # and % would have a meaning.
func fileURI(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}
