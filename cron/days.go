package cron

import (
	"errors"
	"strings"
	"time"
)

// A monthShape is all that the day fields need to know about a month.
type monthShape struct {
	length       int
	firstWeekday time.Weekday
}

func shapeOf(year int, month time.Month) monthShape {
	return monthShape{
		length:       time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day(),
		firstWeekday: time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).Weekday(),
	}
}

func (m monthShape) allDays() set { return only(m.length+1) - only(1) }

// nearestWorkday moves a Saturday or Sunday to the closest other day of the same month.
func (m monthShape) nearestWorkday(day int) int {
	switch (m.firstWeekday + time.Weekday(day-1)) % 7 {
	case time.Saturday:
		if day == 1 {
			return day + 2
		}
		return day - 1
	case time.Sunday:
		if day == m.length {
			return day - 2
		}
		return day + 1
	default:
		return day
	}
}

// A dayRule is a parsed day field: it picks days of a month.
type dayRule func(monthShape) set

// parseMonthDays reads a list, or one of L, L-n, nW, LW and L-nW.
func (d dialect) parseMonthDays(text string) (dayRule, error) {
	upper := strings.ToUpper(text)
	if !strings.ContainsAny(upper, "LW") {
		days, err := d.parseList(monthDayField, text)
		return func(m monthShape) set { return days & m.allDays() }, err
	}
	if err := d.checkExtension(strings.TrimPrefix(upper, "L-")); err != nil {
		return nil, err
	}

	dayText, toWorkday := strings.CutSuffix(upper, "W")
	if dayText == "L" {
		dayText = "L-0"
	}
	var n int
	var err error
	offsetText, fromEnd := strings.CutPrefix(dayText, "L-")
	if fromEnd {
		n, err = parseNumber("offset", offsetText, 0, monthDayField.max-1)
	} else {
		n, err = d.parseValue(monthDayField, dayText)
	}
	return func(m monthShape) set {
		day := n
		if fromEnd {
			day = m.length - n
		}
		if day < 1 || day > m.length {
			return 0
		}
		if toWorkday {
			day = m.nearestWorkday(day)
		}
		return only(day)
	}, err
}

// parseWeekdays reads a list, dL or d#k.
func (d dialect) parseWeekdays(text string) (dayRule, error) {
	f := weekdayField
	if d.noSundayAsSeven {
		f.max = 6
	}
	upper := strings.ToUpper(text)
	if !strings.ContainsAny(upper, "L#") { // No weekday has an L in its name.
		weekdays, err := d.parseList(f, text)
		return func(m monthShape) set { return m.daysOn(weekdays) }, err
	}
	if err := d.checkExtension(upper); err != nil {
		return nil, err
	}

	dayText, nthText, isNth := strings.Cut(upper, "#")
	if !isNth {
		dayText = strings.TrimSuffix(upper, "L")
	}
	weekday, err := d.parseValue(f, dayText)
	if err != nil {
		return nil, err
	}
	weekdays := only(f.wrap(weekday))
	if !isNth {
		return func(m monthShape) set { return m.daysOn(weekdays) & weekEnding(m.length) }, nil
	}
	nth, err := parseNumber("occurrence", nthText, 1, 5)
	return func(m monthShape) set { return m.daysOn(weekdays) & weekEnding(7*nth) }, err
}

// checkExtension vets a field that uses L, W or #.
func (d dialect) checkExtension(text string) error {
	if d.noExtensions {
		return errors.New("this dialect has no L, W or #")
	}
	if strings.ContainsAny(text, ",-/") {
		return errors.New("a form with L, W or # cannot be combined with a list, a range or a step")
	}
	return nil
}

// daysOn returns the days of the month that fall on any of the weekdays.
func (m monthShape) daysOn(weekdays set) set {
	const everySeventhBit = 1 | 1<<7 | 1<<14 | 1<<21 | 1<<28 | 1<<35
	sixWeeks := weekdays * everySeventhBit // Bit 0 is the Sunday on or before day 1.
	return sixWeeks >> m.firstWeekday << 1 & m.allDays()
}

// weekEnding returns the seven days up to and including last.
func weekEnding(last int) set { return only(last+1) - only(last-6) }
