package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"

	_ "modernc.org/sqlite"
)

// The three unique columns are what it means for a user to be known.
const schema = `
CREATE TABLE IF NOT EXISTS users (
	user_key INTEGER PRIMARY KEY,
	id       INTEGER UNIQUE,
	username TEXT UNIQUE COLLATE NOCASE,
	email    TEXT UNIQUE COLLATE NOCASE,
	name TEXT, phone TEXT, website TEXT
);
CREATE TABLE IF NOT EXISTS addresses (
	user_key INTEGER PRIMARY KEY REFERENCES users ON DELETE CASCADE,
	street TEXT, suite TEXT, city TEXT, zipcode TEXT
);
CREATE TABLE IF NOT EXISTS geos (
	user_key INTEGER PRIMARY KEY REFERENCES addresses ON DELETE CASCADE,
	lat TEXT, lng TEXT
);
CREATE TABLE IF NOT EXISTS companies (
	user_key INTEGER PRIMARY KEY REFERENCES users ON DELETE CASCADE,
	name TEXT, catch_phrase TEXT, bs TEXT
);`

// A database is a service, so that the host opens it before the first sync and
// closes it after the last.
type database struct {
	path string
	db   *sql.DB
}

func (d *database) Start(ctx context.Context) error {
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(d.path)+"?_pragma=busy_timeout(5000)&_pragma=foreign_keys(1)&_txlock=immediate")
	if err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return errors.Join(fmt.Errorf("open %q: %w", d.path, err), db.Close())
	}
	d.db = db
	return nil
}

func (d *database) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func (d *database) Stop(context.Context) error { return d.db.Close() }

// addMissing stores the users that are not known, all or none, and counts them.
func (d *database) addMissing(ctx context.Context, users []user) (added int, err error) {
	tx, err := d.db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer tx.Rollback() //nolint:errcheck // it has nothing to undo after a commit
	for _, u := range users {
		isNew, err := insert(ctx, tx, u)
		if err != nil {
			return 0, err
		}
		if isNew {
			added++
		}
	}
	return added, tx.Commit()
}

func insert(ctx context.Context, tx *sql.Tx, u user) (isNew bool, err error) {
	var key int64
	err = tx.QueryRowContext(ctx, `
		INSERT INTO users (id, username, email, name, phone, website) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT DO NOTHING RETURNING user_key`,
		u.ID, u.Username, u.Email, u.Name, u.Phone, u.Website).Scan(&key)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	if a := u.Address; err == nil && a != nil {
		_, err = tx.ExecContext(ctx, `INSERT INTO addresses VALUES (?, ?, ?, ?, ?)`, key, a.Street, a.Suite, a.City, a.Zipcode)
		if err == nil && a.Geo != nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO geos VALUES (?, ?, ?)`, key, a.Geo.Lat, a.Geo.Lng)
		}
	}
	if c := u.Company; err == nil && c != nil {
		_, err = tx.ExecContext(ctx, `INSERT INTO companies VALUES (?, ?, ?, ?)`, key, c.Name, c.CatchPhrase, c.BS)
	}
	return err == nil, err
}
