package badger

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
	"github.com/caddyidempotency/caddy-idempotency/internal/store"
)

const (
	// A response up to this size lies in its record: one write, and one read.
	// A larger one has a file, which compaction never copies.
	maxInline    = 64 << 10
	responsesDir = "responses"
)

// responseRef is a small response, or the way to a large one.
type responseRef struct {
	inline []byte
	// file is the revision under which the file was written, or zero.
	file     uint64
	checksum uint32
}

func (d *directory) responsePath(id record.ID, ref responseRef) string {
	return filepath.Join(d.path, responsesDir, fmt.Sprint(id, ".", ref.file))
}

// placeResponse makes a response durable, or ready to be committed with its record.
func (s *Store) placeResponse(id record.ID, revision uint64, response []byte) (responseRef, error) {
	if len(response) <= maxInline {
		return responseRef{inline: response}, nil
	}
	writing := s.space.writing.Add(int64(len(response)))
	defer s.space.writing.Add(-int64(len(response)))
	if err := s.space.checkWrite(writing + s.recentReading().scratch); err != nil {
		return responseRef{}, err
	}
	ref := responseRef{file: revision, checksum: crc32.Checksum(response, castagnoli)}
	path := s.dir.responsePath(id, ref)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return responseRef{}, err
	}
	_, err = file.Write(response)
	if err = errors.Join(err, file.Sync(), file.Close(), syncDir(filepath.Dir(path))); err != nil {
		_ = os.Remove(path)
	}
	return ref, err
}

func (d *directory) readResponse(value *stored) ([]byte, error) {
	if value.response.file == 0 {
		return value.response.inline, nil
	}
	response, err := os.ReadFile(d.responsePath(value.ID, value.response))
	if errors.Is(err, fs.ErrNotExist) || err == nil && crc32.Checksum(response, castagnoli) != value.response.checksum {
		return nil, fmt.Errorf("%w: the response of %s is missing or fails its checksum", store.ErrDamaged, value.ID)
	}
	return response, err
}

// dropResponse removes a response's file, once no open view can want it.
func (s *Store) dropResponse(id record.ID, ref responseRef) {
	if ref.file == 0 {
		return
	}
	s.mu.Lock()
	s.dropped = append(s.dropped, s.dir.responsePath(id, ref))
	s.mu.Unlock()
	s.removeDropped()
}

func (s *Store) removeDropped() {
	var paths []string
	s.mu.Lock()
	if len(s.readers) == 0 {
		paths, s.dropped = s.dropped, nil
	}
	s.mu.Unlock()
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.log.Error("cannot remove a response; the next start tries again", zap.Error(err))
		}
	}
}

// dropOrphans removes the files that a crash left with no record. It runs
// beside requests, so that a start does not wait for it.
func (s *Store) dropOrphans() {
	dir, err := os.Open(filepath.Join(s.dir.path, responsesDir))
	if err != nil {
		return
	}
	defer func() { _ = dir.Close() }()
	for !s.closing.Load() {
		names, _ := dir.Readdirnames(1024)
		if len(names) == 0 {
			return
		}
		for _, name := range names {
			text, number, _ := strings.Cut(name, ".")
			id, idErr := record.ParseID(text)
			if revision, _ := strconv.ParseUint(number, 10, 64); idErr == nil {
				s.dropIfOrphan(id, revision)
			}
		}
	}
}

// dropIfOrphan holds the id's lock, so no swap is between the file and its commit.
func (s *Store) dropIfOrphan(id record.ID, revision uint64) {
	_ = s.withSlot(id, func(slot *slot) error { // a damaged record keeps its file
		switch ref := (responseRef{file: revision}); {
		case slot.value.response.file == revision:
		case s.failure.Load() != nil: // the next start may find a commit that wants it
		case revision > s.revision.Load():
			// Never committed, so no view wants it, and its name may be used again.
			return os.Remove(s.dir.responsePath(id, ref))
		default:
			s.dropResponse(id, ref)
		}
		return nil
	})
}
