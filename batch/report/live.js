// The live page: what it knows, how it asks the server, and what the reader does. Each change is followed by draw().

const viewer = JSON.parse(byId("data").textContent);
const REFRESH_MS = 2000, PATIENCE_MS = 20000, TYPING_MS = 250, FOUND_STEP = 50;

let overview = null; // the server's last answer
let current = new Map(); // its rows, by id
let search = null; // {text, jobs, before, busy, problem}; `before` is 0 once every job has been looked at
// By the id of their <details>: {section, id, line, job, review, problem, deciding, refusal}. Such a job stays
// in its section until it is closed, whatever becomes of it.
const opened = new Map();
// The error with which the token was refused. The browser then forgets the token, and any further request would wait
// for a password.
let tokenRefusal = null;

async function ask(path, options = {}) {
    if (tokenRefusal) throw tokenRefusal;
    // Not the page's own address, which fetch refuses if it holds a password.
    const url = new URL(path, location.origin + location.pathname);
    const reply = await fetch(url, {...options, signal: AbortSignal.timeout(PATIENCE_MS)})
        .catch(() => Promise.reject(new Error("The server does not answer")));
    const answer = await reply.json().catch(() => null);
    if (reply.ok && answer) return answer;
    const error = new Error(answer?.message ?? `The server answered with ${reply.status}`);
    if (reply.status === 401) tokenRefusal = error;
    throw error;
}

// Jobs.

const NARROWING = "The search finds the others.";
const canOpen = () => true;
const openIn = (section) => [...opened.values()].filter((entry) => entry.section === section);
const hasOpenJob = (section) => openIn(section).length > 0;

function decisionForm(entry) {
    const button = (action, tone, label) =>
        html("button", {class: tone, "data-action": action, ...(entry.deciding && {disabled: ""})}, label);
    return html("div", {class: "decision"}, html("input", {placeholder: "Why (optional)", "aria-label": "Why", maxlength: 500}),
                button("approve", "good", "Approve"), button("reject", "bad", "Reject"));
}

function openBody(entry) {
    const problem = (text) => Boolean(text) && html("p", {class: "bad", role: "alert"}, text);
    if (!entry.job) return problem(entry.problem) || note("Loading\u2026");
    const reviewed = entry.job.status === "held" && Boolean(entry.review);
    return [
        reviewed ? [reviewBody(entry.id, entry.review), findings(entry.job)] : jobBody(entry.job),
        reviewed && viewer.approves && decisionForm(entry),
        problem(entry.refusal ?? entry.problem),
    ];
}

function jobEntries(section, jobs) {
    const gone = openIn(section).filter(({id}) => !jobs.some((job) => job.id === id)).map((entry) => entry.line);
    const order = ["held", "running", "queue"].includes(section) ? 1 : -1;
    return [...jobs, ...gone].sort((a, b) => order * (a.id - b.id)).map((line) => {
        const id = `${section}-${line.id}`, entry = opened.get(id);
        return html("details", {id, ...(entry && {open: ""})},
            activityLine({...line, ...current.get(line.id), ...entry?.job}, overview.made_ms),
            entry ? html("div", {class: "job"}, openBody(entry)) : null);
    });
}

async function load(entry) {
    try {
        const job = await ask(`page/jobs/${entry.id}`);
        // What has ended stays so, however late an earlier answer comes.
        if (!entry.job || toneOf(entry.job.status) === "open") entry.job = job;
        if (job.status === "held") entry.review ??= await ask(`page/jobs/${entry.id}/review`);
        entry.problem = null;
    } catch (error) {
        entry.problem = error.message;
    }
}

async function openJob(section, id) {
    const line = current.get(id) ?? search?.jobs.find((job) => job.id === id) ?? {id, status: "", name: "", reason: null, run_ms: null};
    const entry = {section, id, line};
    opened.set(`${section}-${id}`, entry);
    draw();
    await load(entry);
    draw();
    for (const log of document.querySelectorAll(`#${section}-${id} pre[data-key^=std]`)) log.scrollTop = log.scrollHeight;
}

function onToggle({target}) {
    if (target.open === opened.has(target.id)) return;
    const [section, id] = target.id.split("-");
    if (target.open) openJob(section, Number(id));
    else if (opened.delete(target.id)) draw();
}

async function decide(details, action) {
    const entry = opened.get(details.id), reason = details.querySelector(".decision input").value.trim();
    Object.assign(entry, {deciding: true, refusal: null});
    draw();
    await ask(`v1/jobs/${entry.id}/${action}`, {
        method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(reason ? {reason} : {}),
    }).catch((error) => { entry.refusal = error.message; });
    await load(entry);
    entry.deciding = false;
    draw();
}

async function openLinkedJob() {
    const id = Number(/^#job-(\d{1,15})$/.exec(location.hash)?.[1]);
    if (!id) return;
    history.replaceState(null, "", "#found"); // so that the same link works again
    const shown = byId(`found-${id}`);
    if (shown) shown.open = true;
    await openJob("found", id);
    byId(`found-${id}`)?.scrollIntoView();
}

// Search. The server looks for a moment at a time, and says where to go on.

async function searchOn(mine) {
    const enough = mine.jobs.length + FOUND_STEP;
    Object.assign(mine, {busy: true, problem: null});
    try {
        while (search === mine && mine.before !== 0 && mine.jobs.length < enough) {
            drawFound();
            const answer = await ask(`page/search?${new URLSearchParams({text: mine.text, ...(mine.before && {before: mine.before})})}`);
            mine.jobs.push(...answer.jobs);
            mine.before = answer.before;
        }
    } catch (error) {
        mine.problem = error.message;
    }
    mine.busy = false;
    drawFound();
}

function onTyping() {
    const text = byId("search").value.trim();
    const mine = search = text ? {text, jobs: [], before: null, busy: true} : null;
    drawFound();
    if (!mine) return;
    if (byId("found").getBoundingClientRect().top < 0) byId("found").scrollIntoView();
    setTimeout(() => search === mine && searchOn(mine), TYPING_MS);
}

function searchState() {
    const found = counted(search.jobs.length, "job");
    if (search.busy) return note(`Searching\u2026 ${found} so far.`);
    if (search.before === 0) return note(search.jobs.length ? `${found} in all.` : "No job matches.");
    return note(search.problem ? `${search.problem}. ` : `${found} so far. `, html("button", {"data-action": "older"}, "Search older jobs"));
}

// Drawing and refreshing.

function drawFound() {
    if (!overview) return;
    const listed = search?.jobs.length > 0 || hasOpenJob("found");
    patch("found", (search !== null || listed) && [search && searchState(), listed && jobList("found", search?.jobs ?? [])]);
}

function draw() {
    if (!overview) return;
    const {now} = overview;
    patch("scope", [viewer.name, viewer.scope === null ? "every scope" : `scope ${viewer.scope}`,
                    `${time(overview.made_ms)} UTC`].join(" \u00b7 "));
    patch("totals", [
        ["running", "queued", "held"].map((status) => tile(queueCount(now, status), status, status === "held" ? "dropped" : "open")),
        overview.statuses.filter((row) => toneOf(row.status) !== "open").map((row) => tile(row.jobs, row.status, toneOf(row.status))),
        overview.jobs === overview.jobs_max && note(`Ended jobs are counted among the newest ${count(overview.jobs)}.`),
    ]);
    patch("history", overview.jobs ? `From here on: the newest ${counted(overview.jobs, "job")}, since ${time(overview.from_ms)} UTC.`
                                   : "There are no jobs yet.");
    for (const [id, content] of Object.entries({...activitySections(now), ...reportSections(overview)})) patch(id, content);
    drawFound();
}

function showTrouble(text) {
    patch("trouble", text);
    document.body.classList.toggle("stale", text !== false);
}

async function refresh() {
    const began = performance.now();
    try {
        overview = await ask("page/overview");
        const {failures, others, now} = overview;
        current = new Map([...failures, ...others, ...now.queued, ...now.held, ...now.running].map((job) => [job.id, job]));
        await Promise.all([...opened.values()].filter(({job}) => !job || toneOf(job.status) === "open").map(load));
        showTrouble(false);
        draw();
    } catch (error) {
        if (tokenRefusal) return showTrouble("This token is no longer accepted. Reload the page to give another.");
        showTrouble(`${error.message}. ${overview ? `This is how things stood at ${time(overview.made_ms)} UTC. ` : ""}Trying again.`);
    }
    // A busy server is asked less often, and a tab that nobody sees does not ask.
    const again = () => (document.hidden ? document.addEventListener("visibilitychange", again, {once: true}) : refresh());
    return setTimeout(again, Math.min(PATIENCE_MS, Math.max(REFRESH_MS, 4 * (performance.now() - began))));
}

addEventListener("toggle", onToggle, true);
addEventListener("hashchange", openLinkedJob);
addEventListener("click", ({target}) => {
    const action = target.dataset?.action;
    if (action === "older") searchOn(search);
    else if (action) decide(target.closest("details"), action);
});
byId("search").addEventListener("input", onTyping);
refresh().then(openLinkedJob);
