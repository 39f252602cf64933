package verify

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

var (
	errMismatch = errors.New("the signature does not match the request")
	errBodyHash = errors.New("the body does not match the hash in the query")
)

func (v *requestView) verify() (proof Proof, err error) {
	if v.each == "" {
		return v.verifyOne()
	}
	array, err := v.elements()
	if err != nil {
		return Proof{}, err
	}
	for i, element := range array.Elements {
		v.takeElement(element)
		own, err := v.verifyOne()
		if err != nil {
			return Proof{}, fmt.Errorf("in element %d, %w", i, err)
		}
		if i == 0 {
			proof = own
		}
	}
	return proof, nil
}

// verifyOne checks the signature of the request, or of the element in hand.
func (v *requestView) verifyOne() (Proof, error) {
	signatures, err := v.signatures()
	if err != nil {
		return Proof{}, err
	}
	if err := cmp.Or(v.checkTimestamp(), v.checkBodyHash()); err != nil {
		return Proof{}, err
	}
	filled, err := v.message()
	if err != nil {
		return Proof{}, err
	}
	urls := []string{""}
	if v.uses(urlName) {
		urls = publicURLs(v.Request, v.publicURL)
	}
	for _, publicURL := range urls {
		names, err := v.signers(filled, publicURL, signatures)
		if err != nil {
			return Proof{}, err
		}
		if names != nil {
			v.noteSigned(filled, publicURL)
			return Proof{Secret: names[0], OtherSecrets: names[1:], URL: publicURL, Values: v.looked, signedTexts: v.signedTexts}, nil
		}
	}
	return Proof{}, errMismatch
}

// signers names the keys that made the signatures, or is nil if none did.
func (v *requestView) signers(filled message, publicURL string, signatures [][]byte) (names []string, err error) {
	for _, k := range v.keys {
		digest, err := v.digest(filled, k, publicURL)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(signatures, func(signature []byte) bool { return v.algorithm.matches(k, digest, signature) }) {
			continue
		}
		// Only a shared secret can sign again, so one public key is enough.
		if names = append(names, k.name); len(names) == len(signatures) || !v.algorithm.shared() {
			break
		}
	}
	return names, nil
}

func (v *requestView) checkTimestamp() error {
	if v.format.timestamp == nil {
		return nil
	}
	timestamp, err := v.timestamp()
	if err != nil {
		return err
	}
	return checkTimestamp(timestamp, v.Now, v.tolerance)
}

func (v *requestView) checkBodyHash() error {
	sent := v.sentBodyHash()
	if sent == "" {
		return nil
	}
	sum, err := v.bodySHA256()
	if err == nil && !strings.EqualFold(sum, sent) {
		return errBodyHash
	}
	return err
}
