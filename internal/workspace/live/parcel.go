package live

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/gob"
	"fmt"
	"reflect"

	"github.com/berth/berth/internal/guest"
	"github.com/berth/berth/internal/network"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
)

// A parcel is all that an owner has only in memory, and that running processes rely on. It
// is left with the guest, sealed by a key that is left in the store.
type parcel struct {
	Processes []handedProcess
	Network   network.Handed
	// SecretsProxy is the one that takes the workspace's placeholders, if it runs.
	SecretsProxy network.HandedProxy
	// Secrets are the values to redact.
	Secrets []string
	Tree    handedTree
	Lapsed  bool
}

type handedProcess struct {
	process.Handed
	// Proxy has no address unless the process has one of its own.
	Proxy network.HandedProxy
	// Service is the name of the one that it is, if any.
	Service string
	// Agent has no program unless it is one.
	Agent HandedAgent
}

// handedTree has the fields of a [remoteTree].
type handedTree struct {
	// Ephemeral is how the sandbox was made, whatever the settings say by now.
	Ephemeral, Used bool
	Unpacked, Made  []string
	Changed         int64
}

// HandoverVersion has to be the same for the owner that hands over and the one that takes over.
func HandoverVersion() string { return guest.Version(reflect.TypeFor[parcel]()) }

func cipherOf(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (p *parcel) seal(key []byte) ([]byte, error) {
	var plain bytes.Buffer
	err := gob.NewEncoder(&plain).Encode(p)
	if err != nil {
		return nil, err
	}
	aead, err := cipherOf(key)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, plain.Bytes(), nil), nil
}

// fetchParcel trusts what the guest gives only because the key opens it.
func fetchParcel(ctx context.Context, from *wire.Client, key []byte) (*parcel, error) {
	sealed, err := wire.GuestParcel.Call(ctx, from, wire.None{})
	if err != nil {
		return nil, err
	}
	aead, err := cipherOf(key)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, nil, sealed, nil)
	if err != nil {
		return nil, fmt.Errorf("the guest does not have what its last owner left: %w", err)
	}
	p := &parcel{}
	return p, gob.NewDecoder(bytes.NewReader(plain)).Decode(p)
}
