// A provider of OpenID Connect for tests. Any name and password sign in, and each user is in the group NAME-team.
import Provider from "oidc-provider";

const { PORT, REDIRECT_URL, CLIENT_SECRET } = process.env;
const provider = new Provider(`http://127.0.0.1:${PORT}`, {
  clients: [{ client_id: "howdah", client_secret: CLIENT_SECRET, redirect_uris: [REDIRECT_URL] }],
  claims: { profile: ["preferred_username", "groups"] },
  pkce: { required: () => true },
  findAccount: (_, name) => ({
    accountId: name,
    claims: () => ({ sub: name, preferred_username: name, groups: [`${name}-team`] }),
  }),
});
provider.listen(Number(PORT), "127.0.0.1");
