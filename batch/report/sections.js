// The sections that the report and the live page share. Each page's own script defines how its jobs open:
//   addressOf(part)                the address of a part of the page, such as job-7
//   artifactName(job, file)        an artifact's path, as a download where there is one
//   canOpen(id)                    whether a link to #job-ID leads anywhere
//   jobEntries(section, jobs)      the <details> of a list, in the order given
//   runLink(id)                    a run's id, as a link where it has a view
//   NARROWING                      says how to get at the jobs that are left out

const link = (part, ...content) => html("a", {href: addressOf(part)}, content);
const jobLink = (id) => (canOpen(id) ? link(`job-${id}`, id) : id);

function jobList(section, jobs, none = "None.") {
    const entries = jobEntries(section, jobs);
    return entries.length ? html("div", {class: entries.length > 20 ? "jobs long" : "jobs"}, entries) : note(none);
}

const jobSample = (section, jobs, total) => [
    total > jobs.length && note(`Showing ${count(jobs.length)} of ${count(total)}: the newest of each name and reason. ` +
        `Left out: ${count(total - jobs.length)}. ${NARROWING}`),
    jobList(section, jobs.toSorted((a, b) => b.id - a.id)),
];

function failuresSection(report) {
    const failed = report.failed_jobs;
    const reasons = failed ? [table(report.reasons, [
        ["name", (row) => row.name, "name"], ["status", (row) => statusWord(row.status)], ["reason", (row) => row.reason_code],
        ["jobs", (row) => count(row.jobs), "number"], ["newest", (row) => jobLink(row.newest_id), "number"],
    ]), leftOut(report.reasons)] : [];
    return [reasons, jobSample("failures", report.failures, failed)];
}

function timelineSection(report) {
    if (!report.timeline.length) return note("No job has started.");
    const order = Object.keys(TONES);
    const pieces = report.load
        .map((row) => ({period: row.period, tone: toneOf(row.status), value: row.attempts, tip: `${count(row.attempts)} ${row.status}`}))
        .sort((a, b) => order.indexOf(a.tone) - order.indexOf(b.tone));
    const busiest = Math.max(...pieces.map(({period}) => sum(pieces.filter((piece) => piece.period === period), "value")));
    const shown = report.timeline.length;
    return [
        html("p", {class: "legend"}, order.map((tone) => html("span", {class: tone}, TONES[tone].join(", ")))),
        html("h3", {}, `Attempts started in each ${duration(report.period_ms)}`),
        note(`${counted(report.attempts, "attempt")} in all; the tallest bar is ${count(busiest)}.`),
        columnChart(report, pieces, 120, "Attempts started in each period"),
        axis(periodStart(report, 0), periodStart(report, periodCount(report))),
        html("h3", {}, "Each attempt, from start to end"),
        report.attempts > shown && note(`Showing the newest ${count(shown)}. Left out: ${count(report.attempts - shown)}.`),
        attemptChart(report),
    ];
}

function namesSection(report) {
    if (!report.jobs) return note("None.");
    const outcomes = ({name}) => columnChart(report, report.trends[name].flatMap(({period, jobs, succeeded, failed}) =>
        [["good", succeeded, "succeeded"], ["dropped", jobs - succeeded - failed, "neither succeeded nor failed"], ["bad", failed, "failed"]]
            .map(([tone, value, word]) => ({period, tone, value, tip: `${count(value)} ${word}`}))), 28, "Outcomes over time");
    const durations = ({name}) => columnChart(report, report.trends[name].map(({period, mean_ms: value}) =>
        ({period, tone: "open", value, tip: `mean ${duration(value)}`})), 28, "Mean run time over time");
    const spend = ["calls", "input_tokens", "output_tokens"]
        .map((key) => [key.replace("_", " "), (row) => (row[key] ? count(row[key]) : null), "number"]);
    const rows = report.stats.toSorted((a, b) => b.failed - a.failed || b.jobs - a.jobs);
    return [
        note(`The charts span the whole report, with a bar for each ${duration(report.period_ms)}; each has its own scale.`),
        report.names > rows.length && note(`Showing the ${rows.length} names with the most failures and jobs. ` +
            `Left out: ${count(report.names - rows.length)}.`),
        table(rows, [
            ["name", (row) => row.name, "name"],
            ["jobs", (row) => count(row.jobs), "number"],
            ["failed", (row) => html("span", {class: row.failed ? "bad" : ""}, count(row.failed)), "number"],
            ["rate", (row) => (row.failure_rate === null ? null : `${(row.failure_rate * 100).toFixed(1)}%`), "number"],
            ["outcomes", outcomes],
            ["median", (row) => duration(row.p50_ms), "number"],
            ["p95", (row) => duration(row.p95_ms), "number"],
            ["mean run time", durations],
            ...(sum(rows, "calls") ? spend : []),
            ...(rows.some((row) => row.cost_usd !== null) ? [["cost", (row) => dollars(row.cost_usd), "number"]] : []),
        ]),
    ];
}

// By the id of the element that each one fills.
const reportSections = (report) => ({
    failures: failuresSection(report),
    timeline: timelineSection(report),
    names: namesSection(report),
    others: jobSample("others", report.others, report.jobs - report.failed_jobs),
});
