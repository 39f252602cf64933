package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}, Timeout: 2 * time.Minute}

func requestBody(size int) string { return `{"memo":"` + strings.Repeat("x", size-11) + `"}` }

// do sends one request, and copies the answer's body to a writer.
func (shape load) do(key string, body io.Writer) (status int, err error) {
	content := shape.body
	if content == "" {
		content = requestBody(shape.bodySize)
	}
	request, err := http.NewRequest(http.MethodPost, "http://"+shape.server.addr+shape.path, strings.NewReader(content))
	if err != nil {
		return 0, err
	}
	request.Host = host
	request.Header = http.Header{"Authorization": {shape.credential}, "Content-Type": {"application/json"}, "Idempotency-Key": {key}}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(body, response.Body)
	return response.StatusCode, err
}

// post sends one request, which must succeed.
func (shape load) post(key string) error {
	status, err := shape.do(key, io.Discard)
	if err == nil && status/100 != 2 {
		return fmt.Errorf("%s answered %d", shape.server.name, status)
	}
	return err
}

// inParallel calls work for each number below count, so many at a time.
func inParallel(count, atOnce int, work func(number int) error) error {
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(atOnce)
	for number := 0; number < count && ctx.Err() == nil; number++ {
		group.Go(func() error { return work(number) })
	}
	return group.Wait()
}

// pace sends at a fixed rate, however slow the answers, which wrk cannot do.
// Latency counts from when a request was due, so a stall hides none of it.
func (shape load) pace(run int, length time.Duration) (sample, error) {
	count := shape.rate * int(length.Seconds())
	latencies, failures := make([]time.Duration, count), make([]error, count)
	var sending sync.WaitGroup
	began := time.Now()
	for number := range count {
		due := began.Add(length * time.Duration(number) / time.Duration(count))
		time.Sleep(time.Until(due))
		sending.Go(func() {
			failures[number] = shape.post(keyOf(run, number))
			latencies[number] = time.Since(due)
		})
	}
	sending.Wait()
	slices.Sort(latencies)
	return sample{requests: count, perSecond: float64(shape.rate), median: latencies[count/2], p99: latencies[count*99/100]}, errors.Join(failures...)
}
