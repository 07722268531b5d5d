// Loads a piece, and calls its actions and triggers with the context that Activepieces would give them.
'use strict';

const path = require('node:path');
const { createRequire } = require('node:module');
const { Refusal } = require('./errors.cjs');
const { coerce, writeFile } = require('./props.cjs');

function load({ folder, name }) {
  const exported = createRequire(path.join(folder, 'package.json'))(name);
  const piece = Object.values(exported).find((item) => typeof item?.actions === 'function');
  if (!piece) throw new Refusal(`the package ${name} is not an Activepieces piece`);
  return piece;
}

async function describe(request) {
  const piece = load(request);
  const { displayName, description } = piece;
  const [auth, typedAuth] = [[piece.auth ?? []].flat(), Boolean(piece.getContextInfo?.()?.version)];
  return { displayName, description, auth, typedAuth, actions: piece.actions(), triggers: piece.triggers() };
}

function unavailable(what) {
  return () => {
    throw new Refusal(`the piece needs ${what}, which only an Activepieces server has`);
  };
}

async function contextFor(declared, request, ask) {
  const auth = request.auth ?? undefined;
  const props = await coerce(request.props, declared.props ?? {}, request.propertySettings ?? {});
  const serverOnly = { get: unavailable("Activepieces' own API") };
  return {
    auth,
    propsValue: { ...props, ...(auth !== undefined && { auth }) },
    store: {
      get: (key, scope) => ask('get', key, scope ?? 'FLOW'),
      put: (key, value, scope) => ask('put', key, value, scope ?? 'FLOW').then(() => value),
      delete: (key, scope) => ask('delete', key, scope ?? 'FLOW'),
    },
    files: { write: writeFile },
    connections: { get: (name) => ask('connection', name) },
    server: Object.defineProperties({ token: '' }, { apiUrl: serverOnly, publicUrl: serverOnly }),
    project: { id: request.workspace, externalId: async () => request.workspace },
    flows: { current: { id: request.flow, version: { id: request.flow } }, list: unavailable('the list of flows') },
    step: { name: request.step },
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

module.exports = { describe, action, trigger };
