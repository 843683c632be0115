package callgate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// Response is what a service answered. A status that reports an error is an answer like any other.
type Response struct {
	Status int `json:"status"`
	// Body is a JSON string if the service did not send JSON.
	Body json.RawMessage `json:"body"`
}

// LocalTime is the date and time of a call in one zone.
type LocalTime struct {
	Year   int `json:"year"`
	Month  int `json:"month"`
	Day    int `json:"day"`
	Hour   int `json:"hour"`
	Minute int `json:"minute"`
	Second int `json:"second"`
	// Weekday runs from 1 for Monday to 7 for Sunday, unlike time.Weekday.
	Weekday       int `json:"weekday"`
	OffsetSeconds int `json:"offset_seconds"`
}

// Get sends a GET request to one of the entry's `services`. The path is relative to the service's URL,
// and may have a query. Pass text from the call through PathSegment.
func (c *Call) Get(service, path string) Response {
	name := service + "/" + path
	return lookUp[Response](c, name, name, map[string]any{"service": service, "path": path})
}

// Post is like Get, but sends a POST request with body encoded as JSON.
func (c *Call) Post(service, path string, body any) Response {
	name, text := service+"/"+path, compact(body)
	request := map[string]any{"service": service, "path": path, "body": text}
	return lookUp[Response](c, name+" "+string(text), name, request)
}

// RealPath resolves the symbolic links in path. It needs GrantRealPaths.
// If the server is not Callgate's child process, ok is false.
func (c *Call) RealPath(path string) (resolved string, ok bool) {
	name := "real_path:" + path
	answer := lookUp[realPath](c, name, name, map[string]any{"real_path": path})
	return answer.Path, answer.Path != ""
}

// LocalTime gives the time of the call in an IANA zone, such as Asia/Tokyo. An unknown zone fails the call.
func (c *Call) LocalTime(zone string) LocalTime {
	name := "local_time:" + zone
	return lookUp[LocalTime](c, name, name, map[string]any{"local_time": zone})
}

// PathSegment percent-encodes text, so that it stays one segment of a service's path or one value in its query.
// It panics on "", "." and "..", since no encoding keeps those from naming another resource.
func PathSegment(text string) string {
	if text == "" || text == "." || text == ".." {
		panic(fmt.Sprintf("%q cannot be a path segment", text))
	}
	// net/url would do this, but it adds net/netip to every module.
	const unreserved = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"
	var encoded []byte
	for _, b := range []byte(text) {
		if strings.IndexByte(unreserved, b) >= 0 {
			encoded = append(encoded, b)
		} else {
			encoded = fmt.Appendf(encoded, "%%%02X", b)
		}
	}
	return string(encoded)
}

type realPath struct {
	Path string `json:"path"`
}

// lookUp returns the answer to a request. A hook cannot wait, so if the answer is missing, the hook ends
// with the request, and Callgate runs it again with the answer in its input.
func lookUp[T any](call *Call, key, name string, request map[string]any) (answer T) {
	text, found := call.Found[key]
	// Only a test's answers match by name. Otherwise a POST could get the answer to a GET of the same path.
	if !found && isNativeTest {
		text, found = call.Found[name]
	}
	if !found {
		endWithLookup(key, compact(map[string]any{"lookup": map[string]any{key: request}}))
	}
	if err := json.Unmarshal(text, &answer); err != nil {
		panic(fmt.Sprintf("cannot read the answer to `%s`: %v", key, err))
	}
	return answer
}

// compact encodes a value without json.Marshal's HTML escapes, so that a key reads as a person would write it.
func compact(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(text.Bytes())
}
