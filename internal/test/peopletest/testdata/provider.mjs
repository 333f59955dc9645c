// An OpenID provider for the tests. It prints its issuer, and ends with its input.
// Whoever types a name from `people` is that person. It keeps nobody signed in.
import { createServer } from "node:http";
import Provider from "oidc-provider";

const person = (sub, groups, more) => ({ sub, email: `${sub}@example.com`, email_verified: true, groups, ...more });
const people = {
  ana: person("ana", ["support", "finance"], { email: "Ana@Example.com" }),
  "ana-renamed": person("ana", ["support", "finance"], { email: "ana.new@example.com" }),
  bob: person("bob", ["support", "finance"]),
  cy: person("cy", ["support", "finance"]),
  dee: person("dee", ["support"]),
  brief: person("brief", ["sre"]), // these two get tokens that are about to run out, and only the first can renew them
  briefer: person("briefer", ["sre"]),
  sam: person("sam", ["sre"]),
  visitor: person("visitor", ["sales"]),
  unverified: person("mallory", ["support"], { email: "bob@example.com", email_verified: false }),
};

const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://localhost:${server.address().port}`; // another site than a console at 127.0.0.1
const accounts = new Map(); // by subject, as each last signed in
const provider = new Provider(issuer, {
  // A native client may come back to any port of loopback.
  clients: [{ client_id: "amends", client_secret: "the-client-secret", application_type: "native", grant_types: ["authorization_code", "refresh_token"], redirect_uris: ["http://127.0.0.1/sign-in/callback"] }],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, accountId) => accounts.has(accountId) ? { accountId, claims: () => accounts.get(accountId) } : undefined,
  issueRefreshToken: (_, __, code) => code.accountId === "brief",
  rotateRefreshToken: true,
  ttl: { AccessToken: (_, token) => token.accountId.startsWith("brief") ? 5 : 3600 },
});
const callback = provider.callback();

server.on("request", async (request, response) => {
  request.headers.cookie = request.headers.cookie?.replace(/_session[^;]*;?/g, "");
  const url = new URL(request.url, issuer);
  if (url.pathname === "/favicon.ico") return response.writeHead(204).end();
  if (url.pathname === "/remove") { // a person, or one of their groups
    const [name, group] = ["name", "group"].map((param) => url.searchParams.get(param));
    if (group) accounts.set(name, person(name, accounts.get(name).groups.filter((other) => other !== group)));
    else accounts.delete(name);
    return response.writeHead(204).end();
  }
  if (!url.pathname.startsWith("/interaction/")) return callback(request, response);
  const latest = people[url.searchParams.get("name")];
  if (!latest) return response.writeHead(200, { "Content-Type": "text/html" }).end("<form><input name=name><button>Sign in</button></form>");
  accounts.set(latest.sub, latest);
  const grant = new provider.Grant({ accountId: latest.sub, clientId: "amends" });
  grant.addOIDCScope("openid email groups");
  await provider.interactionFinished(request, response, { login: { accountId: latest.sub }, consent: { grantId: await grant.save() } });
});
console.log(`ready ${issuer}`);
process.stdin.on("end", () => process.exit()).resume();
