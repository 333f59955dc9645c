package httpapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"example.com/amends/internal/declared"
	"example.com/amends/internal/expr"
	"example.com/amends/internal/userjson"
)

// replyBytesMax is the length of the longest body that is read, after decompression.
const replyBytesMax = 8 << 20

func exchange(conn *http.ClientConn, request *http.Request) (expr.Reply, error) {
	response, err := conn.RoundTrip(request)
	if err != nil {
		return expr.Reply{}, err
	}
	defer response.Body.Close()
	body, err := readBody(response)
	if err != nil {
		return expr.Reply{}, fmt.Errorf("status %d, but %w", response.StatusCode, err)
	}
	reply := expr.Reply{Status: response.StatusCode, Body: body, Headers: make(map[string]string, len(response.Header))}
	for name, values := range response.Header {
		reply.Headers[strings.ToLower(name)] = strings.ToValidUTF8(strings.Join(values, ", "), "\uFFFD")
	}
	return reply, nil
}

// readBody returns the body as JSON.
func readBody(response *http.Response) ([]byte, error) {
	if response.StatusCode == http.StatusSwitchingProtocols {
		return []byte("null"), nil // this body is the connection itself, and no deadline ends it
	}
	raw, err := io.ReadAll(io.LimitReader(response.Body, replyBytesMax+1))
	if err != nil {
		return nil, fmt.Errorf("the body broke off: %w", err)
	}
	if len(raw) > replyBytesMax {
		return nil, &declared.OversizeError{Err: fmt.Errorf("the body is longer than %d MiB", replyBytesMax>>20)}
	}
	if len(raw) == 0 {
		return []byte("null"), nil
	}
	value := bytes.Trim(bytes.TrimPrefix(raw, []byte("\uFEFF")), " \t\r\n")
	err = userjson.Check(value)
	if err == nil {
		return userjson.Compact(value)
	}
	// As text, faulty JSON would slip past the tests that tell success from failure.
	if response.StatusCode/100 == 2 && meantAsJSON(value, response.Header.Get("Content-Type")) {
		return nil, fmt.Errorf("the body is faulty JSON: %w", err)
	}
	return userjson.String(strings.ToValidUTF8(string(raw), "\uFFFD")), nil
}

func meantAsJSON(body []byte, contentType string) bool {
	if !bytes.HasPrefix(body, []byte("{")) && !bytes.HasPrefix(body, []byte("[")) {
		return false
	}
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	mediaType = strings.TrimSpace(mediaType)
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json") || json.Valid(body)
}
