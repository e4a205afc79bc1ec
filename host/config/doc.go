// Package config fills a struct from layered settings and builds a logger from
// them. The layers are, later over earlier: the values already in the struct, a
// YAML or JSON file, its overlay for the environment, environment variables and
// flags.
//
// A key names a field whatever its case, underscores and hyphens, so MaxSize,
// max_size and max-size are one key. The tag `config:"name"` renames a field,
// `config:"-"` hides it and `help:"text"` describes it for --help. The keys of
// a map are data and keep their spelling.
//
// It reads files, variables and flags, and writes only the log. Every layer is checked
// before any field is set.
package config
