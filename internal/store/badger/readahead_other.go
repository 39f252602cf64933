//go:build !linux

package badger

func cacheInSmallPages(string) {}
