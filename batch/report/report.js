// Draws the report from the JSON in #data.

const data = JSON.parse(byId("data").textContent);
const add = (id, ...children) => fill(byId(id), {}, children);
const detailed = new Map([...data.failures, ...data.others].map((job) => [job.id, job]));

const NARROWING = "Narrow the report with --name, --label, --status or --since.";
const addressOf = (part) => `#${part}`;
const canOpen = (id) => detailed.has(id);
const runLink = (id) => id;
const artifactName = (job, file) => file.path;
const jobEntries = (section, jobs) => jobs.map((job, i) =>
    html("details", {id: `${section === "found" ? "found" : "job"}-${job.id}`, ...(section === "failures" && !i && {open: ""})},
         jobLine(job), html("div", {class: "job"}, jobBody(job, ["stderr", "stdout"].map((key) => excerpt(job, key))))));

function drawHeader() {
    const span = data.jobs ? `${time(data.from_ms)} to ${time(data.to_ms)}` : "No jobs match";
    add("scope", [span, ...data.filter, `made ${time(data.made_ms)} ${ZONE}`].join(" \u00b7 "));
    add("totals", tile(data.jobs, data.jobs === 1 ? "job" : "jobs", ""),
        data.statuses.map((row) => tile(row.jobs, row.status, toneOf(row.status))));
}

// The rules of the live page's search, which are activity_search in store/results/activity.sql.
function matches(job, text) {
    const folded = (words) => words.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
    const fields = [job.name, job.status, job.reason, job.reason_code, job.params, job.scope, job.schedule, job.token, job.stdout,
                    job.stderr, ...job.labels.map((label) => label.text), ...job.artifacts.map((file) => file.path)];
    return Number(/^#?(\d+)$/.exec(text)?.[1]) === job.id || fields.some((field) => folded(field ?? "").includes(folded(text)));
}

function find() {
    const text = byId("search").value.trim();
    const jobs = text ? [...detailed.values()].filter((job) => matches(job, text)).sort((a, b) => b.id - a.id) : [];
    byId("found").replaceChildren(html("h2", {}, "Found"));
    add("found", note(jobs.length ? `${counted(jobs.length, "job")} in all.` : "No job matches.",
                      detailed.size < data.jobs && ` This report holds ${count(detailed.size)} of ${counted(data.jobs, "job")}.`),
        jobs.length > 0 && jobList("found", jobs));
    byId("found").hidden = !text;
    if (text && byId("found").getBoundingClientRect().top < 0) byId("found").scrollIntoView();
}

function openLinkedJob() {
    const job = byId(location.hash.slice(1));
    if (job?.localName !== "details") return;
    job.open = true;
    job.scrollIntoView();
}

function nameOpenedJob({target}) {
    const job = target.closest("summary")?.parentNode;
    if (job && !job.open) history.replaceState(null, "", addressOf(job.id.replace("found", "job")));
}

drawHeader();
if (data.jobs) {
    for (const [id, content] of Object.entries(reportSections(data))) add(id, content);
    byId("main").hidden = false;
    byId("search").addEventListener("input", find);
    addEventListener("click", nameOpenedJob);
    addEventListener("hashchange", openLinkedJob);
    openLinkedJob();
}
