// How the live page asks its server. Every path is relative to the page, so a proxy may put it under a prefix.

const viewer = JSON.parse(byId("data").textContent);
const PATIENCE_MS = 20000;

// Not the document's own address, which may hold the token as a password.
const PAGE = location.origin + location.pathname;
const serverUrl = (path, query = {}) => {
    const given = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
    return `${PAGE.replace(/\/?$/, "/")}${path}${given && `?${given}`}`;
};

// The error with which the token was refused. The browser then forgets the token, and any further request would wait
// for a password.
let tokenRefusal = null;

// An error has `passing` if it says nothing of the request itself: the server was out of reach, or busy.
const unreachable = () => Promise.reject(Object.assign(new Error("The server does not answer"), {passing: true}));

async function request(url, options = {}) {
    if (tokenRefusal) throw tokenRefusal;
    const reply = await fetch(url, {...options, signal: AbortSignal.timeout(PATIENCE_MS)}).catch(unreachable);
    if (reply.ok) return reply;
    const answer = await reply.json().catch(() => null);
    const error = new Error(answer?.message ?? `The server answered with ${reply.status}`);
    error.passing = reply.status >= 502;
    if (reply.status === 401) tokenRefusal = error;
    throw error;
}

const ask = async (path, query) => (await request(serverUrl(path, query))).json().catch(unreachable);
const askBytes = async (url) => (await request(url)).arrayBuffer().catch(unreachable);

// Posts for a button of `owner`, which gains `busy` meanwhile and `refusal` after a failure. Gives the answer, or null.
async function post(owner, path, body = {}) {
    Object.assign(owner, {busy: true, refusal: null});
    draw();
    try {
        const options = {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
        return await (await request(serverUrl(path), options)).json().catch(unreachable);
    } catch (error) {
        owner.refusal = error;
        return null;
    } finally {
        owner.busy = false;
    }
}

const problem = (text) => Boolean(text) && html("p", {class: "bad", role: "alert"}, text);
const button = (action, label, {tone = "", busy = false, ...data} = {}) => html("button", {
    class: tone, "data-action": action, ...(busy && {disabled: ""}),
    ...Object.fromEntries(Object.entries(data).map(([name, value]) => [`data-${name}`, value])),
}, label);
