#include "runtimes/gateway/fetch.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jobs/base/blob.h"
#include "jobs/base/clock.h"
#include "jobs/base/units.h"
#include "runtimes/gateway/dial.h"

enum { TRIES = 4, FIRST_BACKOFF_MS = 250, REDIRECTS_MAX = 10 };

struct fetch {
    const struct rules *rules;
    struct ledger *ledger;
    struct dial dial;
    int64_t deadline_ms;
    int64_t retry_after_ms; /* what the server asked for */
    int file_fd;
    struct buffer *final_url;
    struct curl_slist *git_headers;
    int64_t size_bytes;
    struct sha256_ctx sha256;
    bool cut; /* by us, with the reason in `why` */
    struct error why;
};

static void fetch_cleanup(struct fetch *fetch)
{
    dial_cleanup(&fetch->dial);
    curl_slist_free_all(fetch->git_headers);
}

static bool keep(struct fetch *fetch, const char *data, size_t size, struct error *err)
{
    curl_off_t announced = -1;
    curl_easy_getinfo(fetch->dial.curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    fetch->size_bytes += (int64_t)size;
    if (max64(fetch->size_bytes, announced) > fetch->rules->fetch_max_bytes)
        return error_invalid(err, "it is larger than the policy's fetch.max_size of %s",
                             size_text(fetch->rules->fetch_max_bytes).text);
    return sink_to_sha256(&fetch->sha256, data, size, err) && sink_to_fd(&fetch->file_fd, data, size, err);
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct fetch *fetch = context;
    fetch->cut = !keep(fetch, data, one * size, &fetch->why);
    return fetch->cut ? 0 : size;
}

static bool start_afresh(struct fetch *fetch, struct error *err)
{
    fetch->size_bytes = 0;
    fetch->retry_after_ms = 0;
    sha256_init(&fetch->sha256);
    return (ftruncate(fetch->file_fd, 0) == 0 && lseek(fetch->file_fd, 0, SEEK_SET) == 0) ||
           error_errno(err, "emptying the download");
}

static void set_git_options(struct fetch *fetch)
{
    CURL *curl = fetch->dial.curl;
    /* Some servers take only such a name for a git client's. */
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "git/2.0 (sandbatch " SANDBATCH_VERSION ")");
    if (fetch->dial.sends_login)
        curl_easy_setopt(curl, CURLOPT_USERPWD, fetch->rules->git_login.text.data);
    if (!fetch->rules->body)
        return;
    if (!fetch->git_headers) {
        fetch->git_headers = curl_slist_append(NULL, "Content-Type: application/x-git-upload-pack-request");
        curl_slist_append(fetch->git_headers, "Accept: application/x-git-upload-pack-result");
        curl_slist_append(fetch->git_headers, "Expect:");
    }
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fetch->git_headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, fetch->rules->body);
}

static bool download(struct fetch *fetch, const struct url *url, struct error *err)
{
    if (!start_afresh(fetch, err) || !dial_aim(&fetch->dial, url, NULL, err))
        return false;
    CURL *curl = fetch->dial.curl;
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "sandbatch/" SANDBATCH_VERSION);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)max64(fetch->deadline_ms - clock_steady_ms(), 1));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, fetch);
    if (fetch->rules->is_git)
        set_git_options(fetch);
    if (dial_perform(&fetch->dial, err))
        return true;
    if (fetch->cut)
        *err = fetch->why;
    return false;
}

/* Sets *location, which the caller frees, when the answer is a redirect. */
static bool judge_status(struct fetch *fetch, char **location, struct error *err)
{
    long status = 0;
    curl_off_t retry_after_seconds = 0;
    const char *target = NULL;
    curl_easy_getinfo(fetch->dial.curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(fetch->dial.curl, CURLINFO_RETRY_AFTER, &retry_after_seconds);
    curl_easy_getinfo(fetch->dial.curl, CURLINFO_REDIRECT_URL, &target);
    *location = xstrdup(target);
    if (status / 100 == 2 || target)
        return true;
    fetch->retry_after_ms = min64(max64(retry_after_seconds, 0), DAY_MS / SECOND_MS) * SECOND_MS;
    bool transient = status == 408 || status == 429 || status / 100 == 5;
    const char *remedy = "";
    if (fetch->rules->is_git && (status == 401 || status == 403 || status == 404))
        remedy = fetch->dial.sends_login ? "; check the URL, and that the policy's login may read it"
                                         : "; check the URL, or give the policy a login for it under fetch.logins";
    error_format(err, transient ? ERROR_TRANSIENT : ERROR_INVALID, 0, "the server answered with status %ld%s", status,
                 remedy);
    return false;
}

/* One request, with its decision noted. `tls` says whether the one before it used TLS. */
static bool visit(struct fetch *fetch, const char *text, bool *tls, char **location, struct error *err)
{
    struct url url;
    if (!url_parse(text, &url, err))
        return error_wrap(err, "a redirect was refused");
    struct endpoint_text place = endpoint_text(&url.endpoint, 0);
    if (*tls && !url.tls && !fetch->rules->sha256) {
        error_invalid(err, "a redirect from https to http is followed only for an input with a sha256");
        return ledger_turn_down(fetch->ledger, place.text, err);
    }
    *tls = url.tls;
    fetch->dial.sends_login = git_login_covers(fetch->rules->git_login.prefix, text);
    if (!download(fetch, &url, err))
        return ledger_turn_down(fetch->ledger, place.text, err);
    ledger_note(fetch->ledger, EVENT_ALLOWED, "%s %s at %s", fetch->rules->body ? "POST" : "GET", place.text,
                dial_address(&fetch->dial));
    return judge_status(fetch, location, err);
}

static bool follow(struct fetch *fetch, struct error *err)
{
    OWNED_MEMORY char *url = xstrdup(fetch->rules->url);
    bool tls = false;
    for (int redirects = 0; redirects <= REDIRECTS_MAX; redirects++) {
        OWNED_MEMORY char *location = NULL;
        if (!visit(fetch, url, &tls, &location, err))
            return false;
        if (!location) {
            buffer_add(fetch->final_url, url);
            return true;
        }
        free(url);
        url = TAKE(location);
    }
    return error_invalid(err, "it redirects more than %d times", REDIRECTS_MAX);
}

static bool follow_with_retries(struct fetch *fetch, struct error *err)
{
    for (int tries = 1; !follow(fetch, err); tries++) {
        if (err->kind != ERROR_TRANSIENT)
            return false;
        int64_t pause_ms = max64(FIRST_BACKOFF_MS << (tries - 1), fetch->retry_after_ms);
        if (clock_steady_ms() + pause_ms >= fetch->deadline_ms)
            return error_wrap(err, "no success within the policy's fetch.timeout of %s",
                              duration_text(fetch->rules->fetch_timeout_ms).text);
        if (tries == TRIES || poll(&(struct pollfd){.fd = fetch->dial.client_fd}, 1, (int)pause_ms) > 0)
            return error_wrap(err, "after %d tries", tries);
    }
    return true;
}

bool fetch_run(const struct rules *rules, struct ledger *ledger, int host_fd, int file_fd, struct buffer *final_url,
               struct error *err)
{
    OWNED(fetch) struct fetch fetch = {.rules = rules, .ledger = ledger, .file_fd = file_fd, .final_url = final_url};
    fetch.dial = (struct dial){.rules = rules, .client_fd = host_fd};
    fetch.deadline_ms = clock_steady_ms() + rules->fetch_timeout_ms;
    struct url checked;
    if (!url_parse(rules->url, &checked, err) || !follow_with_retries(&fetch, err))
        return false;
    struct digest digest = digest_finish(&fetch.sha256);
    if (rules->sha256 && strcasecmp(rules->sha256, digest.hex) != 0)
        return error_invalid(err, "its sha256 is %s, not %s as the manifest says", digest.hex, rules->sha256);
    ledger_note(ledger, EVENT_FETCHED, "%.*s: %" PRId64 " bytes, sha256 %s",
                (int)min64((int64_t)strcspn(rules->url, "?#"), 500), rules->url, fetch.size_bytes, digest.hex);
    return true;
}
