// Runs oidc-provider on a loopback port, and prints that port. The only argument is the path of a JSON file of Options.

import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import Provider from 'oidc-provider';

/**
 * @typedef {object} Options
 * @property {string} issuer
 * @property {object[]} keys Private JWKs. The first signs.
 * @property {Record<string, string[]>} groups By login. Each login is also a client with the secret "secret".
 * @property {number} idTokenSeconds
 * @property {boolean} hasClaimsInIDToken Otherwise only the UserInfo endpoint has the groups.
 */

/** @type {Options} */
const options = JSON.parse(readFileSync(process.argv[2], 'utf8'));

// A native client may be redirected to any port of the loopback address.
const consoleClient = { application_type: 'native', redirect_uris: ['http://127.0.0.1/'] };

const provider = new Provider(options.issuer, {
  jwks: { keys: options.keys },
  cookies: { keys: ['the cookie key of the tests'] },
  clients: [
    { ...consoleClient, client_id: 'console', token_endpoint_auth_method: 'none' },
    { ...consoleClient, client_id: 'confidential-console', client_secret: 'secret' },
    ...Object.keys(options.groups).map((login) => ({
      client_id: login,
      client_secret: 'secret',
      grant_types: ['client_credentials'],
      response_types: [],
    })),
  ],
  pkce: { required: () => true },
  claims: { profile: ['name'], groups: ['groups'] },
  conformIdTokenClaims: !options.hasClaimsInIDToken,
  findAccount: (_context, login) => ({
    accountId: login,
    claims: () => ({ sub: login, name: `Name of ${login}`, groups: options.groups[login] }),
  }),
  extraTokenClaims: (_context, token) => ({ groups: options.groups[token.clientId] }),
  ttl: { IdToken: options.idTokenSeconds, ClientCredentials: 3600 },
  features: {
    devInteractions: { enabled: false }, // its pages load a font from the internet
    clientCredentials: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_context, audience) => ({ audience, scope: '', accessTokenFormat: 'jwt' }),
    },
  },
});

const loginPage = `<!doctype html><link rel="icon" href="data:,"><title>Provider</title>
<form method="post"><h1>Provider login</h1><input name="login"><button name="action" value="allow">Allow</button>
<button name="action" value="deny">Deny</button></form>`;

/**
 * Accepts any login without a password, and grants the requested scopes.
 * @type {import('node:http').RequestListener}
 */
async function handleInteraction(request, response) {
  const { prompt, params, session } = await provider.interactionDetails(request, response);
  if (prompt.name === 'consent') {
    const grant = new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    await provider.interactionFinished(request, response, { consent: { grantId: await grant.save() } });
  } else if (request.method === 'POST') {
    const form = new URLSearchParams(await text(request));
    const denial = { error: 'access_denied', error_description: 'the user has declined' };
    const result = form.get('action') === 'deny' ? denial : { login: { accountId: form.get('login') } };
    await provider.interactionFinished(request, response, result);
  } else {
    response.writeHead(200, { 'Content-Type': 'text/html' }).end(loginPage);
  }
}

const handleProtocol = provider.callback();
const server = createServer((request, response) =>
  (request.url.startsWith('/interaction/') ? handleInteraction : handleProtocol)(request, response),
);
server.listen(0, '127.0.0.1', () => console.log(`listening on port ${server.address().port}.`));
