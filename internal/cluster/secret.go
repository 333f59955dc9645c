package cluster

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
)

// secretBytesMin is the length of the shortest cluster key.
const secretBytesMin = 32

// A Secret is the cluster key: what every Amends node has, and no NATS server.
type Secret struct{ text []byte }

// NewSecret checks a cluster key.
func NewSecret(text string) (Secret, error) {
	if len(text) < secretBytesMin {
		return Secret{}, fmt.Errorf("the cluster key has %d characters, and needs %d or more; make one with `openssl rand -hex 32`", len(text), secretBytesMin)
	}
	return Secret{[]byte(text)}, nil
}

// cipher returns the one for a purpose.
func (s Secret) cipher(purpose string) cipher.AEAD {
	// None of these fails for a key of 32 bytes.
	key, _ := hkdf.Key(sha256.New, s.text, nil, "amends cluster "+purpose, 32)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
