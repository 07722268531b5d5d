// oidc-provider, with accounts that are read from a file at each sign-in. oidc.py starts it.
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const { packages, port, accountsFile, client, groupsInIdToken, tokenSeconds } = JSON.parse(process.argv[2]);
const { default: Provider } = await import(pathToFileURL(createRequire(`${packages}/`).resolve("oidc-provider")));
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(`http://localhost:${port}`, {
  // A native client may come back to any port on loopback, and a stack chooses its port as it starts.
  clients: [
    {
      ...client,
      application_type: "native",
      redirect_uris: ["http://127.0.0.1/sign-in/callback", "http://127.0.0.1/connections/callback"],
      grant_types: ["authorization_code", "refresh_token"],
    },
  ],
  // A refresh token that is used twice then ends the whole grant.
  rotateRefreshToken: true,
  ttl: { AccessToken: tokenSeconds },
  claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
  conformIdTokenClaims: !groupsInIdToken,
  pkce: { required: () => true },
  jwks: { keys: [key] },
  cookies: { keys: ["only for tests"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ ...JSON.parse(readFileSync(accountsFile, "utf8"))[sub], sub }),
  }),
});
// Its own forms ask the internet for a font.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\([^)]*\);/g, "");
});
let refreshes = 0;
provider.on("grant.success", ({ oidc }) => (refreshes += oidc.params.grant_type === "refresh_token"));
provider.use((context, next) => (context.path === "/refreshes" ? (context.body = { refreshes }) : next()));
provider.listen(port, "127.0.0.1");
