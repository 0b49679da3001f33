// Runs and schedules on the live page. A run is a row of activity_run, in store/results/activity.sql.

const RUN_COUNTS = ["failed", "timeout", "oom", "error", "rejected", "cancelled", "skipped", "running", "held", "queued", "succeeded"];

const runLink = (id) => link(`run-${id}`, id);
const runCounts = (run) => RUN_COUNTS.filter((status) => run[status]).map((status, i) =>
    [i > 0 && ", ", link(`run-${run.id}&status=${status}`, html("span", {class: toneOf(status)}, `${count(run[status])}\u00a0${status}`))]);
const whyRun = (run) => run.job_id && [link(`run-${run.id}&job-${run.job_id}`, run.jobs > 1 ? run.job_name : `job ${run.job_id}`), `: ${run.reason}`];

const runsSection = (runs) => rowsOr("None.", runs, [
    ["run", (run) => runLink(run.id)],
    ["name", (run) => html("strong", {}, run.schedule ?? run.name), "name"],
    ["status", (run) => statusWord(run.status)],
    ["submitted", (run) => moment(run.submitted_ms)],
    ["jobs", runCounts],
    ...(runs.some((run) => run.cost_usd !== null) ? [["cost", (run) => dollars(run.cost_usd), "number"]] : []),
    ["why", whyRun, "prose"],
]);

const runHeader = ({run, busy, refusal}) => html("div", {class: "run"},
    html("h3", {}, `Run ${run.id} `, statusWord(run.status), ` ${run.name}`),
    definitions(Object.entries({
        submitted: moment(run.submitted_ms), schedule: run.schedule, "sent by": run.token, jobs: runCounts(run),
        cost: dollars(run.cost_usd), why: whyRun(run),
    })),
    html("div", {class: "actions"},
        viewer.runs && !hasEnded(run) && button("cancel", "Cancel the run", {tone: "bad", busy}),
        viewer.runs && run.status !== "succeeded" && hasEnded(run) && button("resume", "Resume", {busy}),
        link(`run-${run.id}`, "Link to this run")),
    problem(refusal?.message));

async function onRunButton({action}) {
    const mine = search;
    if (await post(mine, `v1/runs/${mine.run.id}/${action}`)) await refresh();
    draw();
}

function nextFiring(schedule) {
    if (schedule.paused_by_run) return [html("span", {class: "status bad"}, "paused"), " after run ", runLink(schedule.paused_by_run)];
    if (schedule.paused) return html("span", {class: "status dropped"}, "paused");
    if (schedule.next_ms === null) return "never";
    return [moment(schedule.next_ms), Boolean(schedule.overdue) && html("span", {class: "status bad"}, " overdue")];
}

// Oldest first. Each has a shape as well as a colour.
const RUN_MARKS = {good: "\u2713", bad: "\u2715", dropped: "\u2013", open: "\u25cf"};
const recentRuns = ({recent}) => recent.toReversed().map((run) => {
    const tip = `Run ${run.id}, ${time(run.submitted_ms)}: ${run.status}`, tone = toneOf(run.status);
    return html("a", {class: `outcome ${tone}`, href: addressOf(`run-${run.id}`), title: tip, "aria-label": tip}, RUN_MARKS[tone]);
});

function lastRun({last, recent}) {
    if (!last) return "never";
    const stuck = !hasEnded(last) && recent[0].status === "skipped";
    return [
        link(`run-${last.id}`, statusWord(last.status)), " ", moment(last.submitted_ms),
        stuck && html("div", {class: "bad"}, "Stuck: later firings are skipped until it ends."),
        last.job_id && html("div", {}, whyRun(last)),
    ];
}

const schedulesSection = (schedules) => (schedules.length ? [table(schedules, [
    ...(schedules.some((row) => row.scope !== schedules[0].scope) ? [["scope", (row) => row.scope]] : []),
    ["name", (row) => link(`find=${encodeURIComponent(row.name)}`, row.name), "name"],
    ["when", (row) => `${row.cron} ${row.timezone}`],
    ["recent runs", recentRuns],
    ["next", nextFiring],
    ["last", lastRun, "prose"],
]), leftOut(schedules)] : note("None."));
