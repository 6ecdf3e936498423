package diag

import (
	"slices"
	"strings"
)

// maxWord is how many bytes of a word are compared. The work grows with the product of the two words' lengths.
const maxWord = 80

// Nearest returns the known word with the smallest edit distance from word, ignoring letter case.
func Nearest(word string, known []string) string {
	word = strings.ToLower(Truncate(word, maxWord))
	return slices.MinFunc(known, func(a, b string) int {
		return distance(word, strings.ToLower(a)) - distance(word, strings.ToLower(b))
	})
}

// Similar reports whether word may be a typo for other. A longer word may differ by more edits.
func Similar(word, other string) bool {
	return distance(Truncate(word, maxWord), Truncate(other, maxWord)) <= 1+len(word)/5 || isSwap(word, other)
}

// isSwap reports whether a is b with two neighbouring bytes swapped. That is one slip of the fingers, but two edits.
func isSwap(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := 0; i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}

// IsTypo is like Similar, but allows three edits however long the word is. Use it for long names such as annotations, where other
// programs use names that are only a little different.
func IsTypo(word, other string) bool { return distance(Truncate(word, maxWord), other) <= 3 }

// distance returns the Levenshtein distance: how many bytes must be inserted, deleted or replaced to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
