// Draws the report from the JSON in #data.

const data = JSON.parse(byId("data").textContent);
const add = (id, ...children) => fill(byId(id), {}, children);
const detailed = new Set([...data.failures, ...data.others].map((job) => job.id));

const NARROWING = "Narrow the report with --name, --label, --status or --since.";
const canOpen = (id) => detailed.has(id);
const jobEntries = (section, jobs) => jobs.map((job, i) =>
    html("details", {id: `job-${job.id}`, class: "findable", ...(section === "failures" && !i && {open: ""})},
         jobLine(job), html("div", {class: "job"}, jobBody(job))));

function drawHeader() {
    const span = data.jobs ? `${time(data.from_ms)} to ${time(data.to_ms)} UTC` : "No jobs match";
    add("scope", [span, ...data.filter, `made ${time(data.made_ms)} UTC`].join(" \u00b7 "));
    add("totals", tile(data.jobs, data.jobs === 1 ? "job" : "jobs", ""),
        data.statuses.map((row) => tile(row.jobs, row.status, toneOf(row.status))));
}

function find() {
    const wanted = byId("search").value.toLowerCase();
    for (const node of document.querySelectorAll(".findable")) node.hidden = !node.textContent.toLowerCase().includes(wanted);
}

function openLinkedJob() {
    const job = byId(location.hash.slice(1));
    if (job?.localName !== "details") return;
    job.hidden = false;
    job.open = true;
    job.scrollIntoView();
}

drawHeader();
if (data.jobs) {
    for (const [id, content] of Object.entries(reportSections(data))) add(id, content);
    byId("main").hidden = false;
    byId("search").addEventListener("input", find);
    addEventListener("hashchange", openLinkedJob);
    openLinkedJob();
}
