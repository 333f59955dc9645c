package cluster

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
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

func (s Secret) key(purpose string) []byte {
	key, _ := hkdf.Key(sha256.New, s.text, nil, "amends cluster "+purpose, 32) // it fails only for a far longer one
	return key
}

// Digest lets nodes compare data. Without the cluster key, no guess at the data can be tested against it.
func (s Secret) Digest(data []byte) string {
	mac := hmac.New(sha256.New, s.key("digests"))
	mac.Write(data)
	return string(mac.Sum(nil))
}

// cipher returns the one for a purpose.
func (s Secret) cipher(purpose string) cipher.AEAD {
	// Neither fails for a key of 32 bytes.
	block, _ := aes.NewCipher(s.key(purpose))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
