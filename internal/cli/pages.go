package cli

import (
	"iter"
)

const maxPageSize = 10_000

// collectItems gathers up to limit items, or all for a limit of zero.
func collectItems[T any](items iter.Seq2[T, error], limit uint) ([]T, error) {
	all := []T{}
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
		if uint(len(all)) == limit {
			break
		}
	}
	return all, nil
}

func selectPageSize(limit uint) int {
	if limit == 0 {
		return maxPageSize
	}
	return int(min(limit, maxPageSize))
}
