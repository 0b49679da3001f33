// The jobs that the reader has opened on the live page, and their buttons.

// By the id of their <details>: {section, id, attempt, line, job, output, diffs, review, problem, busy, refusal}. Such a
// job stays in its section until it is closed, whatever becomes of it.
const opened = new Map();

const NARROWING = "The search finds the others.";
const canOpen = () => true;
const openIn = (section) => [...opened.values()].filter((entry) => entry.section === section);
const hasOpenJob = (section) => openIn(section).length > 0;
const hasEnded = (job) => toneOf(job.status) !== "open";

const artifactUrl = (job, file) =>
    serverUrl(`v1/jobs/${job.id}/artifacts/${file.path_hex.replace(/../g, "%$&").replaceAll("%2F", "/")}`);
const artifactName = (job, file) => html("a", {href: artifactUrl(job, file), download: file.path.split("/").at(-1)}, file.path);

function decisionForm({busy}) {
    return html("div", {class: "decision"}, html("input", {placeholder: "Why (optional)", "aria-label": "Why", maxlength: 500}),
                button("approve", "Approve", {tone: "good", busy}), button("reject", "Reject", {tone: "bad", busy}));
}

const jobButtons = ({job, busy}) => html("div", {class: "actions"},
    viewer.runs && !hasEnded(job) && button("cancel", "Cancel", {tone: "bad", busy}),
    viewer.runs && hasEnded(job) && Boolean(job.retryable) && button("retry", "Retry", {busy}),
    html("a", {href: addressOf(`job-${job.id}`)}, "Link to this job"));

function openBody(entry) {
    const {job, review} = entry, trouble = problem(entry.refusal?.message ?? entry.problem);
    if (!job) return trouble || note("Loading\u2026");
    if (job.status === "held" && review)
        return [jobButtons(entry), facts(job), reviewBody(job.id, review), findings(job), viewer.approves && decisionForm(entry), trouble];
    return [jobButtons(entry), trouble, jobBody(job, outputSection(entry), diffSections(entry))];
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

async function loadNow(entry) {
    try {
        const job = await ask(`page/jobs/${entry.id}`);
        if (job.status === "held") entry.review ??= await ask(`page/jobs/${entry.id}/review`);
        if (job.status !== entry.job?.status) entry.refusal = null;
        entry.job = job;
        await loadOutput(entry, job);
        if (hasEnded(job)) entry.diffs ??= await loadDiffs(job);
        entry.problem = null;
    } catch (error) {
        entry.problem = error.message;
    }
}

// One at a time, so that answers are taken in order.
const load = (entry) => (entry.loading = Promise.resolve(entry.loading).then(() => loadNow(entry)));

const refreshOpenJobs = () => Promise.all([...opened.values()].filter(({job, problem: failed}) => failed || !job || !hasEnded(job)).map(load));

async function openJob(section, id, attempt = null) {
    const line = current.get(id) ?? search?.jobs.get(id) ?? {id, status: "", name: "", reason: null, run_ms: null};
    const entry = {section, id, attempt, line};
    opened.set(`${section}-${id}`, entry);
    draw();
    byId(`${section}-${id}`)?.setAttribute("open", "");
    await load(entry);
    draw();
    for (const log of document.querySelectorAll(`#${section}-${id} pre[data-key^=std]`)) log.scrollTop = log.scrollHeight;
}

function closeJob(key) {
    opened.delete(key);
    byId(key)?.removeAttribute("open");
}

// `wanted` has an attempt, or null, for each job's id.
function openOnly(wanted) {
    for (const [key, entry] of opened) if (wanted.get(entry.id) !== entry.attempt) closeJob(key);
    draw();
    const closed = [...wanted].filter(([id]) => ![...opened.values()].some((entry) => entry.id === id));
    return Promise.all(closed.map(([id, attempt]) => openJob("found", id, attempt)));
}

function onToggle({target}) {
    if (!target.isConnected || target.open === opened.has(target.id)) return;
    const [section, id] = target.id.split("-");
    if (target.open) openJob(section, Number(id));
    else if (opened.delete(target.id)) draw();
    writeAddress();
}

async function onJobButton(details, {action, attempt, stream}) {
    const entry = opened.get(details.id), reason = details.querySelector(".decision input")?.value.trim();
    if (action === "attempt") {
        entry.attempt = Number(attempt) === entry.job.last_attempt ? null : Number(attempt);
        writeAddress();
    } else if (action === "more") {
        entry.output[stream].room += SHOWN_BYTES;
    } else {
        const answer = await post(entry, `v1/jobs/${entry.id}/${action}`, reason ? {reason} : {});
        if (answer && action === "retry") return goTo(`job-${answer.jobs[0].id}`);
    }
    await load(entry);
    return draw();
}
