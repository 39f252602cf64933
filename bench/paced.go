package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}, Timeout: time.Minute}

func requestBody(size int) string { return `{"memo":"` + strings.Repeat("x", size-11) + `"}` }

func (shape load) post(key string) error {
	request, err := http.NewRequest(http.MethodPost, "http://"+shape.server.addr+shape.path, strings.NewReader(requestBody(shape.bodySize)))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {credential}, "Content-Type": {"application/json"}, "Idempotency-Key": {key}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if _, err = io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusCreated {
		return fmt.Errorf("%s answered %s", shape.server.name, response.Status)
	}
	return err
}

// pace sends at a fixed rate, however slow the answers, which wrk cannot do.
// Latency counts from when a request was due, so a stall hides none of it.
func (shape load) pace(prefix string, length time.Duration) (sample, error) {
	count := shape.rate * int(length.Seconds())
	latencies, failures := make([]time.Duration, count), make([]error, count)
	var sending sync.WaitGroup
	began := time.Now()
	for number := range count {
		due := began.Add(length * time.Duration(number) / time.Duration(count))
		time.Sleep(time.Until(due))
		sending.Go(func() {
			failures[number] = shape.post(keyOf(prefix, number))
			latencies[number] = time.Since(due)
		})
	}
	sending.Wait()
	slices.Sort(latencies)
	return sample{requests: count, perSecond: float64(shape.rate), median: latencies[count/2], p99: latencies[count*99/100]}, errors.Join(failures...)
}
