// A piece for what no published one can be made to do on demand. Its triggers read a feed at `url`.
const props = { url: { type: 'SHORT_TEXT', required: true } };
const call = async (context, path) => (await fetch(`${context.propsValue.url}/${path}`)).json();

const poll = {
  name: 'poll',
  type: 'POLLING',
  props,
  onEnable: async (context) => context.setSchedule({ intervalMs: 1000 }),
  async run(context) {
    const seen = (await context.store.get('seen')) ?? 0;
    const items = await call(context, 'items');
    await context.store.put('seen', items.length);
    if (items.length > seen) await call(context, 'cursor-moved');
    return items.slice(seen);
  },
};

const hook = {
  name: 'hook',
  type: 'WEBHOOK',
  props,
  handshakeConfiguration: { strategy: 'QUERY_PRESENT', paramName: 'challenge' },
  renewConfiguration: { strategy: 'CRON', cronExpression: '* * * * * *' },
  async onEnable(context) {
    const echo = await (await fetch(`${context.webhookUrl}?challenge=ping`)).text();
    if (echo !== 'ping') throw new Error(`the handshake gave ${echo}`);
  },
  onHandshake: async (context) => ({ status: 200, body: context.payload.queryParams.challenge }),
  onRenew: (context) => call(context, 'renew'),
  async run(context) {
    await call(context, 'details');
    return [{ raw: context.payload.rawBody, signature: context.payload.headers['x-signature'], key: context.payload.queryParams.api_key }];
  },
};

const finish = {
  name: 'finish',
  props: {},
  async run(context) {
    context.run.stop();
    return context.files.write({ fileName: 'a b.txt', data: Buffer.from('hello') });
  },
};

const ask = {
  name: 'ask',
  props,
  async run(context) {
    if (context.executionType === 'RESUME') {
      console.log('Resumed.');
      await call(context, 'resumed');
      return { answer: context.resumePayload.queryParams.answer };
    }
    const waitpoint = await context.run.createWaitpoint({ type: 'WEBHOOK' });
    await call(context, `ask?link=${encodeURIComponent(waitpoint.buildResumeUrl({ queryParams: { answer: 'yes' } }))}`);
    context.run.waitForWaitpoint(waitpoint.id);
  },
};

const nap = {
  name: 'nap',
  props: {},
  async run(context) {
    if (context.executionType === 'RESUME') return Date.now() >= (await context.store.get('until'));
    const until = await context.store.put('until', Date.now() + 1500);
    context.run.pause({ pauseMetadata: { type: 'DELAY', resumeDateTime: new Date(until).toISOString() } });
  },
};

// Waits for a callback, then for a moment, and then for a second callback at the first one's link.
const collect = {
  name: 'collect',
  props,
  async run(context) {
    if (context.executionType === 'BEGIN') return ask.run(context);
    const heard = [...((await context.store.get('heard', 'RUN')) ?? []), context.resumePayload.queryParams.answer ?? 'time'];
    await context.store.put('heard', heard, 'RUN');
    if (heard.length === 3) return heard;
    context.run.pause({ pauseMetadata: heard.length === 1 ? { resumeDateTime: new Date(Date.now() + 200).toISOString() } : {} });
  },
};

const fs = require('node:fs');
const places = { path: { type: 'SHORT_TEXT', required: true }, mark: { type: 'SHORT_TEXT' } };
const sees = { name: 'sees', props: places, run: async (context) => fs.existsSync(context.propsValue.path) };

const sight = {
  name: 'sight',
  type: 'POLLING',
  props: places,
  onEnable: async (context) => context.setSchedule({ intervalMs: 1000 }),
  onDisable: (context) => fs.promises.writeFile(context.propsValue.mark, '').catch(() => {}),
  run: async (context) => [{ path: context.propsValue.path, sees: await sees.run(context) }],
};

const app = { name: 'app', type: 'APP_WEBHOOK' };

exports.feed = { actions: () => ({ finish, ask, nap, collect, sees }), triggers: () => ({ poll, hook, app, sight }) };
