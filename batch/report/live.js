// The live page: draws what it knows, and refreshes that. Each change is followed by draw().

const REFRESH_MS = 2000;

let overview = null; // the server's last answer
let current = new Map(); // its rows, by id

function historyNote() {
    if (!overview.jobs) return view.since || view.until ? "No job was submitted in that time." : "There are no jobs yet.";
    return `From here on: the newest ${counted(overview.jobs, "job")}, since ${time(overview.from_ms)}.`;
}

function draw() {
    if (!overview) return;
    const {now} = overview;
    const statusTile = (jobs, status, tone) => tile(jobs, link(`status=${status}`, status), tone);
    patch("scope", [viewer.name, viewer.scope === null ? "every scope" : `scope ${viewer.scope}`,
                    `${time(overview.made_ms)} ${ZONE}`].join(" \u00b7 "));
    patch("totals", [
        ["running", "queued", "held"].map((status) => statusTile(queueCount(now, status), status, status === "held" ? "dropped" : "open")),
        overview.statuses.filter(hasEnded).map((row) => statusTile(row.jobs, row.status, toneOf(row.status))),
        overview.jobs === overview.jobs_max && note(`Ended jobs are counted among the newest ${count(overview.jobs)}.`),
    ]);
    patch("history", historyNote());
    patch("runs", runsSection(overview.runs));
    patch("schedules", schedulesSection(now.schedules));
    for (const [id, content] of Object.entries({...activitySections(now), ...reportSections(overview)})) patch(id, content);
    drawFound();
}

function showTrouble(text) {
    patch("trouble", text);
    document.body.classList.toggle("stale", text !== false);
}

async function refreshNow() {
    const unended = () => [...current.values()].filter((job) => !hasEnded(job)).map((job) => job.id);
    try {
        const earlier = unended();
        overview = await ask("page/overview", {since: view.since, until: view.until});
        const {failures, others, now} = overview;
        current = new Map([...failures, ...others, ...now.queued, ...now.held, ...now.running].map((job) => [job.id, job]));
        await Promise.all([refreshOpenJobs(), refreshSearch([...earlier, ...unended()])]);
        for (const owner of [search, ...opened.values()]) if (owner?.refusal?.passing) owner.refusal = null;
        showTrouble(false);
        draw();
    } catch (error) {
        if (tokenRefusal) showTrouble("This token is no longer accepted. Reload the page to give another.");
        else showTrouble(`${error.message}. ${overview ? `This is how things stood at ${time(overview.made_ms)}. ` : ""}Trying again.`);
    }
}

// One at a time, so that answers are taken in order.
let refreshing = Promise.resolve();
const refresh = () => (refreshing = refreshing.then(refreshNow));

// A busy server is asked less often, and a tab that nobody sees does not ask.
function refreshAfter(delayMs) {
    const again = async () => {
        if (document.hidden) return document.addEventListener("visibilitychange", again, {once: true});
        const began = performance.now();
        await refresh();
        return refreshAfter(Math.min(PATIENCE_MS, Math.max(REFRESH_MS, 4 * (performance.now() - began))));
    };
    setTimeout(again, delayMs);
}

function onButton({target}) {
    const {action, hours} = target.dataset ?? {};
    if (action === "older") {
        searchOn(search);
    } else if (action === "recent") {
        chooseTimes(Date.now() - hours * 36e5, NaN);
        for (const key of ["since", "until"]) byId(key).value = fieldTime(view[key]);
    } else if (action && target.closest(".run")) {
        onRunButton(target.dataset);
    } else if (action) {
        onJobButton(target.closest("details"), target.dataset);
    }
}

for (const anchor of byId("links").children) anchor.href = addressOf(anchor.hash.slice(1));
addEventListener("toggle", onToggle, true);
addEventListener("hashchange", followAddress);
addEventListener("click", onLinkClick);
addEventListener("click", onButton);
byId("search").addEventListener("input", onTyping);
byId("times").addEventListener("change", () => chooseTimes(Date.parse(byId("since").value), Date.parse(byId("until").value)));
followAddress().then(() => refreshAfter(REFRESH_MS));
