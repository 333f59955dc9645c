package catalogs_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"example.com/amends/internal/test/rig"
)

// mongoDB starts and fills a database. The function runs a command, unless it is empty, and returns a dump.
func mongoDB(t *testing.T) (url string, do func(command string) string) {
	words, program, dir := node(t, "mongo.mjs"), rig.Tool(t, rig.MongoDB, "mongod"), t.TempDir()
	url = "mongodb://127.0.0.1:" + listen(t, "Waiting for connections", func(port string) *exec.Cmd {
		return exec.Command(program, "--bind_ip", "127.0.0.1", "--port", port, "--dbpath", dir, "--nounixsocket", "--wiredTigerCacheSizeGB", "0.25",
			"--setParameter", "diagnosticDataCollectionEnabled=false")
	})
	cmd := exec.Command(words[0], words[1], url)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { stdin.Close(); check(t, cmd.Wait()) })
	dumps := json.NewDecoder(stdout)
	return url, func(command string) (dump string) {
		fmt.Fprintln(stdin, command)
		check(t, dumps.Decode(&dump))
		return dump
	}
}

func TestMongoDB(t *testing.T) {
	url, do := mongoDB(t)
	u := newUser(t, server{
		catalog: "mongodb", words: node(t, "node_modules/mongodb-mcp-server/dist/esm/index.js"), dump: func() string { return do("") },
		env: []string{"MDB_MCP_CONNECTION_STRING=" + url, "MDB_MCP_TELEMETRY=disabled", "MDB_MCP_DISABLED_TOOLS=atlas,atlas-local,assistant", "MDB_MCP_LOGGERS=stderr"},
	})
	in := func(tool, collection, args string, values ...any) call {
		return callOf(tool, fmt.Sprintf(`{"connectionId":"preconfigured","database":"shop","collection":%q`, collection)+args+`}`, values...)
	}
	u.connect().roundTrip(7)
	u.asks(
		in("delete-many", "many", ``),
		in("delete-many", "odd", `,"filter":{"_id":1}`),
		in("delete-many", "odd", `,"filter":{"_id":2}`),
		in("delete-many", "odd", `,"filter":{"_id":3}`),
		in("delete-many", "items", `,"filter":{"$sampleRate":0.5}`),
		in("update-many", "items", `,"filter":{"n":99},"update":{"$set":{"a":1}},"upsert":true`),
		in("insert-many", "log", `,"documents":[{}]`),
		in("insert-many", "series", `,"documents":[{"at":{"$date":"2026-01-01T00:00:00Z"}}]`),
		in("rename-collection", "items", `,"newName":"many","dropTarget":true`),
		in("aggregate", "items", `,"pipeline":[{"$out":"many"}]`),
		in("drop-collection", "items", ``),
	)
	count := in("aggregate", "many", `,"pipeline":[{"$count":"all"}]`)
	contains(t, "a pipeline that only reads", u.Call(count.tool, "%s", count.args).Text(), "501")
	u.undoes(
		in("delete-many", "items", ``),
		in("update-many", "items", `,"update":{"$unset":{"z":1},"$mul":{"n":{"$numberDouble":"1"}}}`),
		in("delete-many", "many", `,"filter":{"n":1}`),
		in("update-many", "words", `,"filter":{"_id":"word"},"update":{"$inc":{"n":1}}`),
		in("insert-many", "items", `,"documents":[{"_id":"507f1f77bcf86cd799439012"},{"_id":null},{"_id":{"z":1,"a":1}}]`),
	)
	u.conflicts(in("insert-many", "theirs", `,"documents":[{"_id":1}]`), func() { do(`{"insert":"theirs","documents":[{"_id":2}]}`) })
	u.conflicts(in("delete-many", "theirs", `,"filter":{"_id":2}`), func() { do(`{"insert":"theirs","documents":[{"_id":2,"n":1}]}`) })
	u.randomRun(func(d dice) call {
		collection := d.of("items", "items", "items", "items", "words", "new")
		filter := d.of(`{}`, `{}`, `{"n":2}`, `{"n":{"$lt":2}}`, `{"_id":1}`, `{"n":{"$gt":2}}`)
		value := d.of(`1`, `2.5`, `{"$numberLong":"2"}`, `{"$numberDouble":"3"}`, `{"$numberDecimal":"1.0"}`)
		return []call{
			in("insert-many", collection, `,"documents":[{"n":%s,"b":{"y":1,"x":%[1]s}},{"n":2}]`, value),
			in("insert-many", collection, `,"documents":[{"_id":%s,"n":%s}]`, d.of("1", "7", `"a"`), value),
			in("update-many", collection, `,"filter":%s,"update":{%q:{"n":%s}}`, filter, d.of("$set", "$inc", "$mul", "$max"), value),
			in("update-many", collection, `,"filter":%s,"update":{"$rename":{"z":"y"},"$set":{"c":%s}}`, filter, value),
			in("delete-many", collection, `,"filter":%s`, d.of(`{"n":2}`, `{"n":{"$gt":2}}`, `{"_id":1}`)),
			in("create-index", collection, `,"definition":[{"type":"classic","keys":{%q:1,"m":-1}}]`, d.of("n", "z")),
			in("create-collection", d.of("new", "other"), ``),
			in("rename-collection", d.of("new", "other", "odd"), `,"newName":%q`, d.of("renamed", "other", "odd")),
		}[d.IntN(8)]
	})
	u.undoesWithALostReply(t, in("insert-many", "items", `,"documents":[{"_id":"lost"}]`), "delete-many")
}
