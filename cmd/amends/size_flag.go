package main

import (
	"errors"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

// sizeFlag takes from 1 MiB to 1 PiB, so that a forgotten unit is an error.
func sizeFlag(cmd *cobra.Command, to *int64, name, help string) {
	cmd.Flags().Var(parsed(func(text string) error {
		size, err := humanize.ParseBytes(text)
		if err != nil || size < humanize.MiByte || size > humanize.PiByte {
			return errors.New("write a size from 1MiB to 1PiB, such as 500MB or 2GiB")
		}
		*to = int64(size)
		return nil
	}), name, help)
}
