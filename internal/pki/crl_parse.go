package pki

import (
	"crypto/x509"
	"fmt"
)

// ParseCRLs reads the revocation lists in a user's file, which is DER or has them as PEM among other blocks.
func ParseCRLs(data []byte) (lists []*x509.RevocationList, _ error) {
	blocks, err := pemBlocks(data)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if block.Type != crlBlock && block.Type != derFile {
			continue
		}
		list, err := x509.ParseRevocationList(block.Bytes)
		switch {
		case err == nil:
			lists = append(lists, list)
		case block.Type == crlBlock:
			return nil, fmt.Errorf("holds a revocation list that is not valid (%w)", ParserReason(err))
		}
	}
	return lists, nil
}
