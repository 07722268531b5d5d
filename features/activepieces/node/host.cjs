// A warm process: it serves one call at a time from the socket whose descriptor is its argument.
'use strict';

const net = require('node:net');
const tls = require('node:tls');
const { describeError } = require('./errors.cjs');

const CALLS = { ...require('./code.cjs'), ...require('./piece.cjs') };
const MOST_CALLS = 1000;

// The pieces' shared HTTP client turns certificate checks off. Every TLS client in Node comes through here.
const connect = tls.connect;
tls.connect = (...given) => {
  delete process.env.NODE_TLS_REJECT_UNAUTHORIZED;
  const [options, callback] = net._normalizeArgs(given);
  const further = given.slice(1, 3).find((item) => typeof item === 'object');
  return connect({ ...options, ...further, rejectUnauthorized: true }, callback ?? undefined);
};
require('node:module').syncBuiltinESMExports();

// What is printed must be in the pipe before the result is sent.
for (const stream of [process.stdout, process.stderr]) stream._handle.setBlocking(true);

const channel = new net.Socket({ fd: Number(process.argv[2]) });
const { stringify, parse } = JSON;
const questions = new Map();
let asked = 0;
let served = 0;
let fail = null;

function send(message) {
  // Half a surrogate pair, as `slice` may leave of an emoji, is not text to anyone else.
  const text = stringify(message).replace(/\\\\|\\ud[89a-f]../g, (found) => (found.length > 2 ? '\\ufffd' : found));
  channel.write(`${text}\n`);
}

function ask(name, ...values) {
  return new Promise((resolve, reject) => {
    send({ ask: name, id: ++asked, with: values });
    questions.set(asked, { resolve, reject });
    channel.ref();
  });
}

function takeAnswer({ answers, value, error }) {
  const { resolve, reject } = questions.get(answers);
  questions.delete(answers);
  if (fail && !questions.size) channel.unref();
  if (error) reject(new Error(error));
  else resolve(value);
}

const nextTurn = () => new Promise(setImmediate);
const pending = () => process.getActiveResourcesInfo().filter((kind) => !/^(Close|Write|Shutdown)/.test(kind)).length;

async function serve(request) {
  // With the channel not counted, an empty event loop shows a promise that will never settle.
  channel.unref();
  const atRest = pending();
  let reusable = ++served < MOST_CALLS;
  const retire = () => (reusable = false);
  let reply;
  try {
    const value = await new Promise((resolve, reject) => {
      fail = (error) => reject((retire(), error));
      if (request.directory) process.chdir(request.directory);
      const begin = () => send({ began: true });
      // One more turn brings out a rejection that nobody handled.
      CALLS[request.call](request, { ask, begin, retire }).then((result) => nextTurn().then(() => resolve(result)), reject);
    });
    reply = { value };
  } catch (error) {
    reply = { error: describeError(error) };
    await nextTurn();
  }
  // Work that was left running would go on into the next step.
  if (questions.size || pending() > atRest) retire();
  fail = null;
  channel.ref();
  try {
    send({ ...reply, reusable });
  } catch (error) {
    send({ error: { message: `the result cannot be kept as JSON: ${error.message}`, final: true }, reusable });
  }
}

let parts = [];
channel.setEncoding('utf8').on('data', (text) => {
  const lines = text.split('\n');
  const unfinished = lines.pop();
  for (const line of lines) {
    const message = parse(parts.join('') + line);
    parts = [];
    if (message.call) serve(message);
    else takeAnswer(message);
  }
  parts.push(unfinished);
});
channel.on('error', () => process.exit(1)).on('end', () => process.exit(0));

for (const event of ['uncaughtException', 'unhandledRejection']) {
  process.on(event, (error) => (fail ? fail(error) : process.exit(1)));
}
process.on('beforeExit', () => fail?.(new Error('it awaits a promise that nothing will ever settle')));
