// The address after "#" says what is shown, in parts that "&" joins:
//   job-7, job-7=2       an open job, and with one of its attempts
//   run-3                a run and its jobs
//   find=TEXT, status=   the search
//   since=, until=       the times between which jobs were submitted, in UTC
//   failures             a section to go to

let view = {run: "", find: "", status: "", since: "", until: ""};

const addressOf = (part) => `${PAGE}#${part}`;
const isSection = (id) => byId(id)?.localName === "section";

function addressParts({run, ...filter}) {
    const given = Object.entries(filter).filter(([, value]) => value);
    return [...(run ? [`run-${run}`] : []), ...given.map(([key, value]) => `${key}=${encodeURIComponent(value).replaceAll("%3A", ":")}`)];
}

function writeAddress() {
    const jobs = [...opened.values()].map(({id, attempt}) => `job-${id}${attempt ? `=${attempt}` : ""}`);
    history.replaceState(null, "", `#${[...addressParts(view), ...new Set(jobs)].join("&")}`);
}

// For a datetime-local field, which is in the reader's zone.
const fieldTime = (utc) => (utc ? time(Date.parse(utc)).slice(0, 16).replace(" ", "T") : "");
const addressTime = (ms) => (Number.isNaN(ms) ? "" : `${new Date(ms).toISOString().slice(0, 16)}Z`);

async function followAddress() {
    const parts = new URLSearchParams(location.hash.slice(1)), before = view;
    const numbered = (kind) => [...parts.keys()].map((key) => new RegExp(`^${kind}-(\\d{1,15})$`).exec(key)?.[1]).filter(Boolean);
    const [since, until] = ["since", "until"].map((key) => addressTime(Date.parse(parts.get(key))));
    view = {run: numbered("run")[0] ?? "", find: (parts.get("find") ?? "").slice(0, 100), status: parts.get("status") ?? "", since, until};
    byId("search").value = view.find;
    for (const key of ["since", "until"]) byId(key).value = fieldTime(view[key]);

    const jobs = new Map(numbered("job").slice(0, 50).map((id) => [Number(id), Number(parts.get(`job-${id}`)) || null]));
    if (!overview || since !== before.since || until !== before.until) await refresh();
    await Promise.all([JSON.stringify(view) !== JSON.stringify(before) && startSearch(), openOnly(jobs)]);

    const section = [...parts.keys()].find(isSection), job = !view.run && [...opened.keys()][0];
    byId(section || job || "found")?.scrollIntoView();
}

// Shows that part, within the times that are chosen. The browser's Back returns from it.
function goTo(part) {
    history.pushState(null, "", `#${[part, ...addressParts({since: view.since, until: view.until})].join("&")}`);
    return followAddress();
}

function onLinkClick(event) {
    const address = event.target.closest("a[href]")?.getAttribute("href");
    if (!address?.startsWith(addressOf("")) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const part = address.slice(addressOf("").length);
    if (isSection(part)) byId(part).scrollIntoView();
    else goTo(part);
}

function chooseTimes(sinceMs, untilMs) {
    Object.assign(view, {since: addressTime(sinceMs), until: addressTime(untilMs)});
    writeAddress();
    startSearch();
    refresh();
}
