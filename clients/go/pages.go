package tenter

import (
	"cmp"
	"fmt"
	"iter"
	"math"
)

// paged yields the items of all pages, and fetches a page only when its first item is needed.
func paged[T any](fetch func(token string) (items []*T, next string, err error)) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for token := ""; ; {
			items, next, err := fetch(token)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if token = next; token == "" {
				return
			}
		}
	}
}

// largestPage is the most threads or rows that the server puts in a page.
const largestPage = 1000

// joinPages joins pages until it has limit items, or with zero all. It asks for no item that it would drop.
func joinPages[T any](option string, limit int, fetch func(size int32, token string) ([]*T, string, error)) ([]*T, error) {
	if limit < 0 {
		return nil, fmt.Errorf("tenter: %s cannot be negative", option)
	}
	limit = cmp.Or(limit, math.MaxInt)
	var all []*T
	for token := ""; ; {
		items, next, err := fetch(int32(min(limit-len(all), largestPage)), token)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if token = next; token == "" || len(all) >= limit {
			return all, nil
		}
	}
}
