package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"example.com/amends/client"
	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/target/targettest"
	"example.com/amends/internal/test/mcptest"
	"example.com/amends/internal/test/rig"
)

const systemsConfig = `targets:
  db: {type: postgres, url: %q, tables: [stock]}
  blog: {type: http, url: %q}
  graph: {type: mcp, command: %s, env: {MEMORY_FILE_PATH: %q}}
capabilities:
  blog.retitle:
    class: reversible
    input: {type: object, properties: {id: {type: integer}, title: {type: string}}}
    resources: ["posts/${{ args.id }}"]
    reads: [{name: post, call: {method: GET, path: "/posts/${{ args.id }}"}}]
    call: {method: PATCH, path: "/posts/${{ args.id }}", body: {title: "${{ args.title }}"}}
    retry: safe
    inverse: [{op: blog.retitle, args: {id: "${{ args.id }}", title: "${{ before.post.title }}"}}]
  blog.post:
    class: reversible
    resources: ["posts/${{ result.id }}"]
    reads: [{name: post, call: {method: GET, path: "/posts/${{ result.id }}"}}]
    call: {method: POST, path: /posts, body: {title: New}}
    inverse: [{op: blog.remove, args: {id: "${{ result.id }}"}}]
  blog.remove:
    class: irreversible
    cannot_undo: Its id may be given out again.
    input: {type: object, properties: {id: {type: integer}}}
    call: {method: DELETE, path: "/posts/${{ args.id }}"}
  graph.add:
    class: reversible
    reads: [{name: graph, call: {tool: read_graph}, value: reply.body.structuredContent}]
    call: {tool: create_entities, args: {entities: [{name: launch, entityType: event, observations: []}]}}
    inverse: [{op: graph.drop, args: {names: "${{ result.structuredContent.entities.map(e, e.name) }}"}}]
  graph.drop:
    class: irreversible
    cannot_undo: Its relations go with it.
    input: {type: object, properties: {names: {type: array}}}
    call: {tool: delete_entities, args: {entityNames: "${{ args.names }}"}}
`

// jsonServer starts json-server, and returns its URL and a way to read all its data.
func jsonServer(r *rig.Rig, data string) (url string, dump func() string) {
	r.Write("db.json", data)
	port := rig.FreePort()
	words := mcptest.Node(r.T, "node_modules/json-server/lib/cli/bin.js", "--quiet", "--host", "127.0.0.1", "--port", port, r.Path("db.json"))
	cmd := exec.CommandContext(r.T.Context(), words[0], words[1:]...)
	r.Check(cmd.Start())
	r.T.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	url = "http://127.0.0.1:" + port
	dump = func() string {
		reply, err := http.Get(url + "/db")
		if err != nil {
			return ""
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body) // a short body compares unequal
		return string(body)
	}
	rig.Eventually(r.T, "json-server", func() bool { return dump() != "" })
	return url, dump
}

func TestOneIntentAcrossPostgresJSONServerAndMCP(t *testing.T) {
	t.Parallel()
	db := targettest.Postgres(t)
	db.SQL(`create table stock (id int primary key, price numeric(8,2))`)
	db.SQL(`insert into stock values (1, 0.10), (2, null)`)
	r := rig.New(t, rig.Options{})
	url, blog := jsonServer(r, `{"posts":[{"id":1,"title":"Old"}]}`)
	r.Write("memory.jsonl", `{"type":"entity","name":"shop","entityType":"place","observations":["open"]}`)
	memory, err := json.Marshal(mcptest.Memory(t))
	r.Check(err)
	r.Write("amends.yaml", fmt.Sprintf(systemsConfig, db.URL(), url, memory, r.Path("memory.jsonl"))+rig.Everything)
	r.Serve()
	world := func() []string {
		graph, err := os.ReadFile(r.Path("memory.jsonl"))
		r.Check(err)
		if compact, err := userjson.Compact(graph); err == nil {
			graph = compact
		}
		return []string{db.SQL(`select string_agg(stock::text, ' ' order by id) from stock`), blog(), string(graph)}
	}
	before, agent := world(), r.Agent()
	steps := []client.Step{
		rig.Step("db.update", `{"table":"stock","key":{"id":1},"set":{"price":9.99}}`), rig.Step("db.delete", `{"table":"stock","key":{"id":2}}`),
		rig.Step("blog.retitle", `{"id":1,"title":"Launch"}`), rig.Step("blog.post", `{}`), rig.Step("graph.add", `{}`),
	}
	agent.Do(client.StateCompensated, append(steps, rig.Step("db.insert", `{"table":"stock","row":{"id":1}}`))...)
	equal(t, "the three systems after a failing last step", world(), before)

	done := agent.Do(client.StateCommitted, steps...)
	for i, now := range world() {
		equal(t, "whether a system changed", now != before[i], true)
	}
	r.Undo(client.StateCommitted, of(done))
	equal(t, "the three systems after an undo", world(), before)
}
