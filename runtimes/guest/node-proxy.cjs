// Loaded through NODE_OPTIONS in a sandbox with network access. Node ignores the proxy variables, so this sends fetch()
// and the default agents of http and https through the gateway. It confines nothing: there is no other way out.
'use strict';

const proxy = process.env.SANDBATCH_PROXY && new URL(process.env.SANDBATCH_PROXY);
const isLocal = (host) => ['localhost', '127.0.0.1', '::1', '0.0.0.0'].includes(host);

// Calls done(error, socket). `tlsOptions` is null for a plain connection.
function connect(host, port, tlsOptions, done) {
  const net = require('net');
  const ready = (socket) => {
    if (!tlsOptions) return done(null, socket);
    const servername = tlsOptions.servername || (net.isIP(host) ? undefined : host);
    done(null, require('tls').connect({ ...tlsOptions, host, servername, socket }));
  };
  if (isLocal(host)) return ready(net.connect(port, host));

  const path = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  require('http')
    .request({ host: proxy.hostname, port: proxy.port, method: 'CONNECT', path, agent: false })
    .once('error', done)
    .once('connect', (response, socket) => {
      if (response.statusCode === 200) return ready(socket);
      socket.destroy();
      done(Object.assign(new Error(response.statusMessage), { code: 'ECONNREFUSED' }));
    })
    .end();
}

function routeAgent(agent, secure) {
  const direct = agent.createConnection;
  agent.createConnection = function (options, done) {
    if (options.socketPath || isLocal(options.host)) return direct.call(this, options, done);
    connect(options.host, options.port, secure ? options : null, done);
  };
}

function connectForFetch({ hostname, port, protocol, servername }, done) {
  const secure = protocol === 'https:';
  const tlsOptions = secure ? { servername, ALPNProtocols: ['http/1.1'] } : null;
  connect(hostname.replace(/^\[|\]$/g, ''), port || (secure ? 443 : 80), tlsOptions, (error, socket) => {
    if (error || !(secure || socket.connecting)) return done(error, socket);
    socket.once('error', done).once(secure ? 'secureConnect' : 'connect', () => done(null, socket.off('error', done)));
  });
}

// Loading fetch takes tens of milliseconds, so it waits for the first call. Node does not export the class of its
// dispatcher, but keeps the default one under this symbol. One that the program has set up itself is left alone.
function routeFetch() {
  const slot = Symbol.for('undici.globalDispatcher.1');
  const original = globalThis.fetch;
  let routed = false;
  globalThis.fetch = function fetch(...args) {
    if (!routed) {
      routed = true;
      new Headers();
      const Agent = globalThis[slot] && globalThis[slot].constructor;
      if (Agent && Agent.name === 'Agent') globalThis[slot] = new Agent({ connect: connectForFetch });
    }
    return original.apply(this, args);
  };
}

if (proxy) {
  routeAgent(require('http').globalAgent, false);
  routeAgent(require('https').globalAgent, true);
  if (globalThis.fetch) routeFetch();
}
