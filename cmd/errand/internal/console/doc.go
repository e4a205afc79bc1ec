// Package console owns what the binary prints: lines, tables, JSON and progress. It knows
// nothing of jobs. Text may come from anyone who can enqueue, so no character that a
// terminal would act on leaves this package unescaped.
package console
