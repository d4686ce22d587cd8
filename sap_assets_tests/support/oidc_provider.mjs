// Arguments: the provider's package, the server's callback, and the audience of access tokens.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const [library, callback, audience] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(library));

const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;

// The account "guest" has no SAP user. Every other one has that of its own name.
const sapUser = (account) => (account === "guest" ? {} : { sap_user: account });
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "sap-assets",
      client_secret: "secret-of-the-oidc-client",
      redirect_uris: [callback],
    },
  ],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["key-of-the-cookies"] },
  claims: { openid: ["sub"], profile: ["sap_user"] },
  pkce: { required: () => true },
  findAccount: (_, id) => ({ accountId: id, claims: () => ({ sub: id, ...sapUser(id) }) }),
  extraTokenClaims: (_, token) => sapUser(token.accountId),
  formats: {
    customizers: {
      jwt: (_, token, { payload }) => {
        if (token.resourceServer.identifier().includes("expired")) payload.exp -= 3600;
      },
    },
  },
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      useGrantedResource: () => true,
      getResourceServerInfo: (_, resource) => ({
        scope: "search",
        audience: resource.includes("elsewhere") ? "elsewhere" : audience,
        accessTokenFormat: "jwt",
        accessTokenTTL: 600,
      }),
    },
  },
});
server.on("request", provider.callback());
console.log(`READY ${issuer}`);
