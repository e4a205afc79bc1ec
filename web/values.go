package web

import "fmt"

func badValue(name, text string, why error) error {
	return invalid(fmt.Sprintf("%s: %.60q: %v", name, text, why))
}

func parseOptional[T any](into *T, name, text string, parse func(string) (T, error)) (err error) {
	if text == "" {
		return nil
	}
	if *into, err = parse(text); err != nil {
		return badValue(name, text, err)
	}
	return nil
}
