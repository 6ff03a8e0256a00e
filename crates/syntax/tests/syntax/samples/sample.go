package sample

import (
	"errors"
	"strconv"
	"strings"
)

const Limit = 010

type Cart struct {
	Items []int `json:"items"`
}

func Parse(text string) (int, error) {
	trimmed := strings.TrimSpace(text)
	if size := len(trimmed); size == 0 || trimmed[0] == '-' {
		return 0, errors.New("invalid text")
	}
	return strconv.Atoi(trimmed)
}

func (cart *Cart) Sum(done chan bool) (total int, err error) {
	defer close(done)
	for index := 0; index < len(cart.Items); index++ {
		switch {
		case index > Limit:
			continue
		default:
			total += cart.Items[index] * 2
		}
	}
	cart.Items = cart.Items[total:]
	return total, nil
}

func NewCart(first int) *Cart {
	return &Cart{
		Items: []int{first, 2},
	}
}
