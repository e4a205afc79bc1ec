package main

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
)

type user struct {
	ID, Name, Username, Email, Phone, Website text

	Address *address
	Company *company
}

type address struct {
	Street, Suite, City, Zipcode text

	Geo *struct{ Lat, Lng text }
}

type company struct{ Name, CatchPhrase, BS text }

func parseUser(data []byte) (user, error) {
	var u user
	if err := json.Unmarshal(data, &u); err != nil {
		return user{}, err
	}
	if u.ID == "" && u.Username == "" && u.Email == "" {
		return user{}, errors.New("it has no id, username or email to be known by")
	}
	return u, nil
}

// A text is a JSON string or number: such APIs differ on IDs and coordinates.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	var number json.Number
	if data[0] != '"' && json.Unmarshal(data, &number) == nil {
		*t = text(number)
		return nil
	}
	return json.Unmarshal(data, (*string)(t))
}

// Value stores a missing member as NULL, so two users with no email are not
// taken for each other.
func (t text) Value() (driver.Value, error) {
	return sql.NullString{String: string(t), Valid: t != ""}.Value()
}
