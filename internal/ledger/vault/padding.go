package vault

import (
	"bytes"
	"math/bits"
)

// A ciphertext is as long as what it hides, and a length can tell one name, card or file from another, also after an erasure.

const (
	sizeStepMin = 32
	sizeStepMax = 4 << 10

	// padByte starts no UTF-8 text and no msgpack map, so padding that goes in front needs no length.
	padByte = 0xff
)

// roughSize rounds a size up, by an eighth at most once it is past 256 bytes. It never passes a power of two that is 32 or more.
func roughSize(size int) int {
	step := min(max(1<<bits.Len(uint(size))/16, sizeStepMin), sizeStepMax)
	return (size + step - 1) / step * step
}

func padded(plain []byte) []byte {
	return append(bytes.Repeat([]byte{padByte}, roughSize(len(plain))-len(plain)), plain...)
}

func unpadded(plain []byte) []byte {
	for len(plain) > 0 && plain[0] == padByte {
		plain = plain[1:]
	}
	return plain
}
