//go:build !linux

package badger

func useSmallPages(string) {}
