// The section "Found": the jobs that the address asks for. The server looks for a moment at a time, and says where to go on.

const TYPING_MS = 250, FOUND_STEP = 50, RECHECKED_MAX = 500;

// {query, jobs, newest, before, run, looking, problem}. It has looked at the ids from `newest` down to `before`, which is 0
// once there are no more.
let search = null;

function takeFound(mine, answer) {
    for (const job of answer.jobs) mine.jobs.set(job.id, job);
    mine.newest = Math.max(mine.newest, answer.newest);
    mine.run = answer.run;
}

async function searchOn(mine) {
    const enough = mine.jobs.size + FOUND_STEP;
    Object.assign(mine, {looking: true, problem: null});
    try {
        while (search === mine && mine.before !== 0 && mine.jobs.size < enough) {
            drawFound();
            const answer = await ask("page/search", {...mine.query, before: mine.before});
            takeFound(mine, answer);
            mine.before = answer.before;
        }
    } catch (error) {
        mine.problem = error;
    }
    mine.looking = false;
    drawFound();
}

async function startSearch(delayMs = 0) {
    const {run, find: text, status, since, until} = view;
    const query = {text, status, ...(run ? {run} : {since, until})};
    const mine = search = run || text || status ? {query, jobs: new Map(), newest: 0, before: null, looking: true} : null;
    drawFound();
    await new Promise((resume) => { setTimeout(resume, delayMs); });
    if (mine && search === mine) await searchOn(mine);
}

// Looks again at the newest jobs, and at older ones that may have changed. `unended` are those that had not ended lately.
async function searchAgain(mine, unended) {
    const answer = await ask("page/search", mine.query);
    if (answer.before > mine.newest + 1) { // so many are new that some lie in between
        mine.jobs.clear();
        mine.before = answer.before;
    }
    const changing = [...mine.jobs.values()].filter((job) => !hasEnded(job)).map((job) => job.id);
    const older = [...new Set([...changing, ...unended])].filter((id) => id < answer.before && id >= mine.before).slice(0, RECHECKED_MAX);
    const again = older.length ? await ask("page/search", {...mine.query, ids: older.join(",")}) : answer;
    for (const id of [...mine.jobs.keys()]) if (id >= answer.before || older.includes(id)) mine.jobs.delete(id);
    takeFound(mine, again);
    takeFound(mine, answer);
}

async function refreshSearch(unended) {
    const mine = search;
    if (!mine || mine.looking) return;
    if (mine.problem?.passing) await searchOn(mine);
    else if (mine.before !== null) mine.problem = await searchAgain(mine, unended).catch((error) => error);
}

function onTyping() {
    for (const {id} of openIn("found")) closeJob(`found-${id}`);
    Object.assign(view, {run: "", status: "", find: byId("search").value.trim()});
    writeAddress();
    startSearch(TYPING_MS);
    if (search && byId("found").getBoundingClientRect().top < 0) byId("found").scrollIntoView();
}

function searchState() {
    const found = counted(search.jobs.size, view.status ? `${view.status} job` : "job");
    if (search.looking) return note(`Searching\u2026 ${found} so far.`);
    if (search.problem) return problem(search.problem.message);
    if (search.before === 0) return note(search.jobs.size ? `${found} in all.` : "No job matches.");
    return note(`${found} so far. `, button("older", "Search older jobs"));
}

function drawFound() {
    if (!overview) return;
    const listed = search?.jobs.size > 0 || hasOpenJob("found");
    patch("found", (search !== null || listed) && [
        search?.run ? runHeader(search) : null,
        search && searchState(),
        listed && jobList("found", [...search?.jobs.values() ?? []]),
    ]);
}
