// Package words writes counts and shortens text, in the same way for the pages and the JSON API.
package words
