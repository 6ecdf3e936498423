package dns01

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// domainFilter says which names a provider is meant to manage. Many providers leave it to their client to obey it.
type domainFilter struct {
	Include      []string `json:"include"`
	Exclude      []string `json:"exclude"`
	RegexInclude string   `json:"regexInclude"`
	RegexExclude string   `json:"regexExclude"`
}

// check returns errNoZone for a name that the filter leaves out.
func (f domainFilter) check(name string) error {
	// A domain that begins with a dot stands only for the names below it.
	holdsName := func(domain string) bool {
		domain = plainDomain(domain)
		return name == domain || strings.HasSuffix(name, "."+strings.TrimPrefix(domain, "."))
	}
	included := len(f.Include) == 0 || slices.ContainsFunc(f.Include, holdsName)
	excluded := slices.ContainsFunc(f.Exclude, holdsName)

	matchesInclude, includeErr := regexp.MatchString(f.RegexInclude, name)
	matchesExclude, excludeErr := regexp.MatchString(f.RegexExclude, name)
	switch {
	case includeErr != nil || excludeErr != nil:
		return errors.New("its domain filter is not a regular expression; correct the provider's settings")
	case !included || excluded || !matchesInclude || (f.RegexExclude != "" && matchesExclude):
		return fmt.Errorf("%w in its domain filter; add the zone to the provider's settings", errNoZone)
	}
	return nil
}
