// A piece with each kind of sign-in, whose service is wherever a test has put it.
const fs = require('node:fs');
const text = (displayName, more) => ({ type: 'SHORT_TEXT', displayName, required: true, ...more });

async function whoami({ props, access_token }) {
  const response = await fetch(`${props.site}/me`, { headers: { authorization: `Bearer ${access_token}` } });
  if (!response.ok) throw Object.assign(new Error('Refused'), { response });
  return (await response.json()).sub;
}

const auth = [
  {
    type: 'OAUTH2',
    required: true,
    description: 'Sign in to your CRM.',
    authUrl: '{site}/auth?ui_locales=en',
    tokenUrl: '{site}/token',
    scope: ['openid', 'offline_access'],
    grantType: 'both_client_credentials_and_authorization_code',
    authorizationMethod: 'HEADER',
    props: { site: text('Site') },
    validate: async ({ auth }) => ({ valid: Boolean(await whoami(auth)) }),
  },
  {
    type: 'CUSTOM_AUTH',
    displayName: 'API key',
    required: true,
    props: {
      key: text('Key', { type: 'SECRET_TEXT' }),
      seats: text('Seats', { type: 'NUMBER', defaultValue: 1 }),
      probe: text('Probe', { required: false }),
    },
    async validate({ auth: { key, seats, probe } }) {
      if (probe && fs.existsSync(probe)) return { valid: false, error: 'it sees the file' };
      return { valid: key.startsWith('good') && typeof seats === 'number', error: `the key ${key} is unknown` };
    },
  },
  { type: 'SECRET_TEXT', displayName: 'Token', required: true },
];

const listed = (...values) => ({ options: values.map((value) => ({ label: `The ${value}`, value })) });
const dropdown = (displayName, options, more) => ({ type: 'DROPDOWN', displayName, refreshers: [], options, ...more });

const add = {
  name: 'add',
  description: 'Adds a card.',
  props: {
    board: dropdown('Board', async (_, { searchValue }) => listed(...['sales', 'support'].filter((one) => one.includes(searchValue ?? ''))), { required: true }),
    card: {
      type: 'DYNAMIC',
      displayName: 'Card',
      refreshers: ['board'],
      props: async ({ board }) => (board ? { title: text('Title'), stage: dropdown('Stage', async () => listed(`${board}-new`)) } : {}),
    },
  },
  run: async ({ propsValue: { board, card } }) => ({ board, card }),
};

const odd = {
  name: 'odd',
  props: {
    path: text('Path', { required: false }),
    echo: dropdown('Echo', async ({ auth }) => listed(auth.props.key)),
    thrown: dropdown('Thrown', async ({ auth }) => Promise.reject(new Error(`no luck with ${auth.props.key}`))),
    other: dropdown('Other', async (_, { connections }) => listed(await connections.get('other'))),
    sees: dropdown('Sees', async ({ path }) => listed(fs.existsSync(path))),
    many: dropdown('Many', async () => listed(...Array(6000).keys())),
    junk: dropdown('Junk', async () => ({ options: [1] })),
  },
  run: async ({ server }) => server.publicUrl,
};

const upload = {
  name: 'upload',
  requireAuth: false,
  props: { file: { type: 'FILE', streaming: true, required: true } },
  async run({ propsValue: { file } }) {
    let read = 0;
    for await (const chunk of file.body) read += chunk.length;
    return { ...file, body: read };
  },
};

const me = { name: 'me', props: {}, run: ({ auth }) => whoami(auth) };

exports.crm = {
  displayName: 'CRM',
  auth,
  getContextInfo: () => ({ version: '2' }),
  actions: () => ({ add, odd, upload, me }),
  triggers: () => ({}),
};
