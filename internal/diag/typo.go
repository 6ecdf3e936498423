package diag

import (
	"slices"
	"strings"
)

// maxWord bounds the work, which grows with the product of two lengths.
const maxWord = 80

// Nearest returns the known word that the fewest edits turn word into.
func Nearest(word string, known []string) string {
	word = strings.ToLower(Truncate(word, maxWord))
	return slices.MinFunc(known, func(a, b string) int {
		return distance(word, strings.ToLower(a)) - distance(word, strings.ToLower(b))
	})
}

// Similar reports whether word may be a slip for other.
func Similar(word, other string) bool {
	return distance(Truncate(word, maxWord), Truncate(other, maxWord)) <= 1+len(word)/5
}

// IsTypo is Similar for a word whose neighbours are in use by others, such as an annotation.
func IsTypo(word, other string) bool { return distance(Truncate(word, maxWord), other) <= 3 }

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
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
