// Loads a piece, and calls its actions, triggers and dropdowns with the context that Activepieces would give them.
'use strict';

const path = require('node:path');
const { createRequire } = require('node:module');
const { Refusal } = require('./errors.cjs');
const { coerce, writeFile } = require('./props.cjs');

const SIGN_INS = ['OAUTH2', 'BASIC_AUTH', 'CUSTOM_AUTH', 'SECRET_TEXT'];

// The earliest pieces have no `auth`: each action takes the connection as a prop, whose name is kept in `authProp`.
function fromEarliest(piece) {
  let auth;
  const converted = (member) => {
    const isAuth = ([name, { type }]) => SIGN_INS.includes(type) && (type !== 'SECRET_TEXT' || /^auth/.test(name));
    const [authProp, declared] = Object.entries(member.props ?? {}).find(isAuth) ?? [];
    auth ??= declared;
    const props = Object.fromEntries(Object.entries(member.props ?? {}).filter(([name]) => name !== authProp));
    return Object.assign(Object.create(member), member, { props, authProp, requireAuth: Boolean(authProp) });
  };
  const [actions, triggers] = [piece._actions, piece._triggers ?? {}].map((members) =>
    Object.fromEntries(Object.entries(members).map(([name, member]) => [name, converted(member)])),
  );
  return { ...piece, auth, actions: () => actions, triggers: () => triggers };
}

function load({ folder, name }) {
  const exported = Object.values(createRequire(path.join(folder, 'package.json'))(name));
  const piece = exported.find((item) => typeof item?.actions === 'function' || item?._actions);
  if (!piece) throw new Refusal(`the package ${name} is not an Activepieces piece`);
  return typeof piece.actions === 'function' ? piece : fromEarliest(piece);
}

const signInsOf = (piece) => [piece.auth ?? []].flat();

async function describe(request) {
  const piece = load(request);
  const { displayName, description } = piece;
  const auth = signInsOf(piece).map((one) => ({ ...one, hasTest: typeof one.validate === 'function' }));
  const typedAuth = Boolean(piece.getContextInfo?.()?.version);
  return { displayName, description, auth, typedAuth, actions: piece.actions(), triggers: piece.triggers() };
}

function unavailable(what) {
  return () => {
    throw new Refusal(`the piece needs ${what}, which only an Activepieces server has`);
  };
}

function serverFor({ publicUrl }) {
  const address = () => {
    if (!publicUrl) throw new Refusal("the piece needs Stepwell's address: set STEPWELL_PUBLIC_URL");
    // Pieces add a path with no slash of their own.
    return `${publicUrl}/`;
  };
  const lazy = { apiUrl: { get: unavailable("Activepieces' own API") }, publicUrl: { get: address } };
  return Object.defineProperties({ token: '' }, lazy);
}

const withAuth = (props, { authProp = 'auth' }, auth) => (auth == null ? props : { ...props, [authProp]: auth });

function surroundings(request, ask) {
  return {
    connections: { get: (name) => ask('connection', name) },
    server: serverFor(request),
    project: { id: request.workspace, externalId: async () => request.workspace },
    flows: { current: { id: request.flow, version: { id: request.flow } }, list: unavailable('the list of flows') },
    step: { name: request.step },
  };
}

async function contextFor(declared, request, ask) {
  const auth = request.auth ?? undefined;
  const props = await coerce(request.props, declared.props ?? {}, request.propertySettings ?? {});
  return {
    ...surroundings(request, ask),
    auth,
    propsValue: withAuth(props, declared, auth),
    store: {
      get: (key, scope) => ask('get', key, scope ?? 'FLOW'),
      put: (key, value, scope) => ask('put', key, value, scope ?? 'FLOW').then(() => value),
      delete: (key, scope) => ask('delete', key, scope ?? 'FLOW'),
    },
    files: { write: writeFile },
  };
}

async function action(request, { ask, begin }) {
  const declared = load(request).actions()[request.action];
  const intent = {};
  const waitpoints = new Map();
  const resumeUrl = ({ queryParams = {} } = {}) => {
    if (request.resumeUrl.startsWith('/')) throw new Refusal('the piece is to be called back: set STEPWELL_PUBLIC_URL');
    return `${request.resumeUrl}?${new URLSearchParams(queryParams)}`.replace(/\?$/, '');
  };
  const context = {
    ...(await contextFor(declared, request, ask)),
    executionType: request.resumePayload ? 'RESUME' : 'BEGIN',
    resumePayload: request.resumePayload,
    generateResumeUrl: resumeUrl,
    tags: { add: async ({ name }) => console.log(`Tag: ${name}`) },
    output: { update: async () => {} },
    agent: { tools: unavailable("an agent's tools") },
    run: {
      id: request.run,
      stop: () => void (intent.stop = true),
      respond: () => console.log('The piece gave an HTTP response, which no caller is waiting for.'),
      pause: ({ pauseMetadata }) => void (intent.pause = pauseMetadata),
      async createWaitpoint(waitpoint) {
        const id = String(waitpoints.size);
        waitpoints.set(id, waitpoint);
        return { id, resumeUrl: waitpoint.type === 'DELAY' ? undefined : resumeUrl(), buildResumeUrl: resumeUrl };
      },
      waitForWaitpoint: (id) => void (intent.pause = waitpoints.get(id)),
    },
  };
  begin();
  const output = await declared.run(context);
  const pause = intent.pause && { until: Date.parse(intent.pause.resumeDateTime) / 1000 || null };
  return { output, stop: intent.stop ?? false, pause };
}

async function trigger(request, { ask, begin }) {
  const declared = load(request).triggers()[request.trigger];
  let schedule;
  const context = {
    ...(await contextFor(declared, request, ask)),
    ...request.context,
    setSchedule: (wanted) => void (schedule = wanted),
    app: { createListeners: unavailable('an endpoint shared by all users of an app') },
  };
  begin();
  return { output: await declared[request.hook]?.(context), schedule };
}

async function validate(request) {
  const declared = signInsOf(load(request)).find(({ type }) => type === request.type);
  const verdict = await declared.validate({ auth: request.auth, server: serverFor(request) });
  return { valid: verdict?.valid === true, error: verdict?.error?.message ?? verdict?.error };
}

// A dropdown's options, or the props that a dynamic one stands for. `path` leads through dynamic props.
async function resolve(request, { ask }) {
  const declared = load(request)[`${request.kind}s`]()[request.member];
  const input = withAuth(request.props, declared, request.auth);
  const context = { ...surroundings(request, ask), searchValue: request.search ?? undefined };
  let props = declared.props;
  for (const [at, name] of request.path.entries()) {
    const prop = Object.hasOwn(props, name) ? props[name] : undefined;
    if (prop?.options && at === request.path.length - 1) {
      return { dropdown: (typeof prop.options === 'function' ? await prop.options(input, context) : prop.options) ?? {} };
    }
    if (typeof prop?.props !== 'function') throw new Refusal(`\`${name}\` is neither a dropdown nor a dynamic prop`);
    props = (await prop.props(input, context)) ?? {};
  }
  return { props };
}

module.exports = { describe, action, trigger, validate, resolve };
