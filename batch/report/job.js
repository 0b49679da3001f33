// One job: its line in a list, and all that is shown once that is opened.

function facts(job) {
    return definitions(Object.entries({
        "exit code": job.exit_code, signal: job.signal, submitted: job.submitted_at.slice(0, 19),
        queued: duration(job.queue_ms), ran: duration(job.run_ms), CPU: duration(job.cpu_ms),
        memory: bytes(job.memory_bytes ?? null), "peak memory": bytes(job.peak_memory_bytes), runtime: job.runtime, image: job.image, policy: job.policy,
        start: job.start_mode, schedule: job.schedule, scope: job.scope,
    }));
}

function excerpt(job, key) {
    const isStream = key.startsWith("std");
    if (!job[key] || (!isStream && job[key] === "{}")) return [];
    const cut = job[`${key}_cut`];
    return [
        html("h3", {}, key),
        cut > 0 && note(`Left out: the ${isStream ? "first" : "last"} ${counted(cut, "last_line" in job && isStream ? "byte" : "character")}. ` +
            `See sandbatch ${isStream ? "logs" : "show"} ${job.id}.`),
        Boolean(job[`${key}_truncated`]) && note("The job wrote more than its output limit keeps."),
        html("pre", {"data-key": key}, job[key]),
    ];
}

const listing = (title, rows, columns) => (rows.length ? [html("h3", {}, title), table(rows, columns), leftOut(rows)] : []);

const findings = (job) =>
    listing("Findings", job.findings, ["source", "kind", "action", "detail"].map((key) => [key, (row) => row[key]]));

const picture = (file) =>
    html("figure", {}, html("img", {src: `data:${file.image_type};base64,${file.image_base64}`, alt: file.path, loading: "lazy"}),
         html("figcaption", {class: "note"}, file.path));

const jobLine = (job, middle = job.reason, end = duration(job.run_ms)) =>
    html("summary", {}, html("span", {}, job.id), statusWord(job.status), html("strong", {}, job.name),
         html("span", {class: "note"}, middle), html("span", {class: "note"}, end));

function jobBody(job) {
    return [
        html("p", {}, job.reason, job.reason_code && ` (${job.reason_code})`),
        facts(job),
        ["stderr", "stdout", "result"].map((key) => excerpt(job, key)),
        findings(job),
        traceSection(job),
        listing("Gateway", job.gateway, [
            ["time", (row) => time(row.at_ms)],
            ["decision", (row) => html("span", {class: /refused|failed|limit/.test(row.kind) ? "status bad" : "status"},
                                       row.kind.replace("gateway_", ""))],
            ["detail", (row) => row.detail],
        ]),
        listing("Changed files", job.changed_files, [
            ["path", (file) => file.path], ["change", (file) => file.change],
            ["lines", (file) => (file.added_lines === null ? "binary" : `+${file.added_lines} -${file.removed_lines}`), "number"],
        ]),
        listing("Artifacts", job.artifacts, [
            ["path", (file) => [file.path, Boolean(file.image_left_out) && note("Left out: there is no room for this image.")]],
            ["size", (file) => bytes(file.size_bytes), "number"],
        ]),
        job.artifacts.filter((file) => file.image_type).map(picture),
        listing("Attempts", job.attempts.length > 1 ? job.attempts : [], [
            ["attempt", (row) => row.attempt], ["status", (row) => statusWord(row.status)],
            ["started", (row) => time(row.started_ms)], ["ran", (row) => duration(row.run_ms), "number"],
            ["reason", (row) => row.reason],
        ]),
        ["command", "params", "labels"].map((key) => excerpt(job, key)),
    ];
}
