package streams

import (
	"context"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"example.com/amends/events"
	"example.com/amends/internal/base/durable"
)

// compression has JetStream compress each block of a stream when it is full.
// Without it, an intent of `make bench` takes 2,700 bytes of the ledger and not 470.
//
// Not on a cluster: nobody can run expandNewest on its servers' files.
func compression(js jetstream.JetStream) jetstream.StoreCompression {
	if onCluster(js) {
		return jetstream.NoCompression
	}
	return jetstream.S2Compression
}

// Compress has a ledger that was made without compression take it up, from the store's next start.
func (l *Ledger) Compress(ctx context.Context) error {
	config, want := l.frames.CachedInfo().Config, compression(l.js)
	if want == jetstream.NoCompression || config.Compression == want {
		return nil
	}
	config.Compression = want
	_, err := l.js.UpdateStream(ctx, config)
	return err
}

// expand returns the records of a block file, and whether they were compressed.
func expand(path string, data []byte) (records []byte, compressed bool, err error) {
	var info server.CompressionInfo
	header, err := info.UnmarshalMetadata(data)
	if header > 0 {
		data, err = info.Algorithm.Decompress(data[header:])
	}
	if err != nil {
		return nil, true, fmt.Errorf("%w: the compressed block %s is corrupt", events.ErrDamaged, path)
	}
	return data, header > 0, nil
}

// expandNewest undoes the compression of the block that JetStream will append to, before it starts.
// That is a full one, if a crash came before the next had its first record. nats-server 2.15 would
// take it for a short block, and add plain records to it, after which none of it can be read.
func (s *blockChecker) expandNewest() error {
	blocks, err := s.list()
	if err != nil {
		return err
	}
	for _, block := range slices.Backward(blocks) {
		data, err := os.ReadFile(s.path(block))
		if err != nil {
			return err
		}
		records, compressed, err := expand(s.path(block), data)
		if err != nil {
			return err
		}
		if compressed {
			if err := os.Remove(filepath.Join(string(s.blockDir), "index.db")); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return durable.Rewrite(s.path(block), records)
		}
		if soundBytes(records, s.checksum(block)) > 0 {
			break
		}
	}
	return nil
}

func (s *blockChecker) checksum(block int) hash.Hash64 {
	return checksumFor(fmt.Sprintf("%s-%d", filepath.Base(s.dir), block))
}
