// A job that calls a service through the official SDKs, until its budget ends it.
const {OpenAI} = require('openai');
const {Anthropic} = require('@anthropic-ai/sdk');

let requests = 0;
const options = {
  baseURL: process.env.SANDBATCH_SERVICE_LLM,
  apiKey: 'unused',
  fetch: (...args) => (requests++, fetch(...args)),
};
const openai = new OpenAI(options);
const anthropic = new Anthropic(options);
const messages = [{role: 'user', content: 'hello'}];

async function refused(call) {
  const before = requests;
  const error = await call.then(() => null, (thrown) => thrown);
  console.log(requests - before, error.status, error.message.match(/sandbatch refused[^(]*/)[0].trim());
}

async function main() {
  const chat = {model: 'gpt', messages};
  console.log((await openai.chat.completions.create(chat)).choices[0].message.content);
  // Like most programs, this would fail on a chunk with no choices.
  let text = '';
  for await (const chunk of await openai.chat.completions.create({...chat, stream: true})) text += chunk.choices[0].delta.content;
  console.log(text);
  let last;
  for await (last of await openai.chat.completions.create({...chat, stream: true, stream_options: {include_usage: true}}));
  console.log(last.usage.prompt_tokens);
  for await (last of await openai.responses.create({model: 'gpt', input: 'hello', stream: true}));
  console.log(last.type);

  const message = {model: 'claude', max_tokens: 50, messages};
  console.log((await anthropic.messages.create(message)).content[0].text);
  console.log(await anthropic.messages.stream(message).finalText());

  await refused(openai.models.delete('gpt'));
  await refused(openai.chat.completions.create(chat));
  await refused(anthropic.messages.create(message));
  process.exitCode = 1;
}

main();
