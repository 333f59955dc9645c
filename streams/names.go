// Package streams is the server's side of NATS JetStream: the embedded server
// and who may do what on it, the way to a cluster, the fenced ledger with its
// blobs, and the feed of events. docs/format.md describes what is stored.
//
// This package serves the amends binary; programs should use the packages
// client and events.
package streams

import (
	"fmt"
	"regexp"
)

var (
	tenantPattern = regexp.MustCompile(`^[a-z0-9-]{1,32}$`)
	// A name is one subject token and a valid consumer name. It has neither '~'
	// nor '=', which mark the consumers of auditors and of the server.
	namePattern = regexp.MustCompile(`^[^\pC\pZ.*>/\\~=]{1,128}$`)
)

func checkTenant(tenant string) error {
	if !tenantPattern.MatchString(tenant) {
		return fmt.Errorf("tenant %q is not 1 to 32 lower-case letters, digits and hyphens", tenant)
	}
	return nil
}

func ledgerStream(tenant string) string { return "AMENDS_LEDGER_" + tenant }
func blobStream(tenant string) string   { return "AMENDS_BLOBS_" + tenant }
func feedStream(tenant string) string   { return "AMENDS_EVENTS_" + tenant }

func ledgerSubject(tenant string) string { return "amends.ledger." + tenant }
func blobPrefix(tenant string) string    { return "amends.blobs." + tenant + "." }
func feedPrefix(tenant string) string    { return "amends.events." + tenant + "." }
func apiSubjects(tenant string) string   { return "amends.api." + tenant + ".>" }
