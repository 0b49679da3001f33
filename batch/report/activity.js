// The sections that only the live page has. `now` is what store_activity gives, with what live.c adds.

const queueCount = (now, status) => now.unfinished.find((row) => row.status === status)?.jobs ?? 0;
const more = (now, status, which) => queueCount(now, status) > now[status].length &&
    note(`Showing the ${now[status].length} ${which} of ${count(queueCount(now, status))}.`);
const rowsOr = (none, rows, columns) => (rows.length ? table(rows, columns) : note(none));

function memoryUse(job) {
    if (job.memory_bytes === null) return null;
    const limit = job.memory_limit_bytes;
    return [html("meter", {value: job.memory_bytes, max: limit, high: limit * 0.85, optimum: 0, "aria-label": "memory"}),
            `${bytes(job.memory_bytes)} of ${bytes(limit)}`];
}

// A job's line, with what matters while it has not ended.
function activityLine(job, nowMs) {
    const since = (ms) => duration(Math.max(0, Math.round((nowMs - ms) / 1e3) * 1e3));
    if (job.status === "running" && "memory_bytes" in job && "started_ms" in job)
        return jobLine(job, job.last_line && html("span", {class: "last-line"}, job.last_line),
            [html("span", {class: "memory"}, memoryUse(job)), html("span", {class: "elapsed"}, since(job.started_ms))]);
    if (["queued", "held"].includes(job.status) && "submitted_ms" in job)
        return jobLine(job, job.reason?.replace(/; review it with `sandbatch show`.*/, "") ?? null, `for ${since(job.submitted_ms)}`);
    return jobLine(job);
}

const reviewedFile = (file) => [
    html("h3", {}, file.path),
    note(`${file.role}, ${bytes(file.size)}, sha256 ${file.sha256}`),
    Boolean(file.content) && html("pre", {}, file.content),
    file.cut && html("p", {class: "bad"}, `Not shown: ${file.content === null ? "this file is binary" : "the rest of this file"}.`),
];

const reviewBody = (id, review) => [
    html("h3", {}, "What it runs, and its access"),
    definitions(review.access),
    review.files.map(reviewedFile),
    review.file_count > review.files.length &&
        html("p", {class: "bad"}, `Not shown: ${counted(review.file_count - review.files.length, "more file")}.`),
    (review.file_count > review.files.length || review.files.some((file) => file.cut)) &&
        note(`sandbatch show --all ${id} shows every byte.`),
];

const activitySections = (now) => ({
    held: (now.held.length > 0 || hasOpenJob("held")) && [more(now, "held", "oldest"), jobList("held", now.held)],
    running: [more(now, "running", "oldest"), jobList("running", now.running, "Nothing is running.")],
    queue: [
        now.queued.length > 0 && !now.attended && !now.running.length &&
            html("p", {class: "bad"}, "No worker takes these jobs. Start sandbatch work."),
        more(now, "queued", "oldest"),
        jobList("queue", now.queued, "Nothing is waiting."),
    ],
    workers: "workers" in now && rowsOr("None.", now.workers, [
        ["worker", (row) => row.name],
        ["state", (row) => html("span", {class: `status ${row.state === "alive" ? "good" : "bad"}`}, row.state)],
        ["running", (row) => `${row.running} of ${row.slots}`, "number"],
        ["since", (row) => moment(Date.parse(`${row.started_at.replace(" ", "T")}Z`))],
    ]),
    spend: [
        now.spend.length > 0 && note(`By day in UTC, for the last week${viewer.scope === null ? "" : ", of the newest 1,000 jobs"}.`),
        rowsOr("No service was called in the last week.", now.spend, [
            ["day", (row) => new Date(row.day * 864e5).toISOString().slice(0, 10)], ["service", (row) => row.service],
            ["calls", (row) => count(row.calls), "number"], ["tokens", (row) => count(row.tokens), "number"],
            ...(now.spend.some((row) => row.cost_usd !== null) ? [["cost", (row) => dollars(row.cost_usd), "number"]] : []),
        ]),
    ],
});
