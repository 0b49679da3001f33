/* The parts of the gateway that need no server. Nothing here connects to anything but its own sockets on loopback. */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/base/thread.h"
#include "runtimes/gateway/confine.h"
#include "runtimes/gateway/connection.h"
#include "runtimes/gateway/dial.h"
#include "runtimes/gateway/gateway.h"
#include "runtimes/gateway/http.h"
#include "runtimes/gateway/services/scrub.h"
#include "tests/unit/support/unit.h"

#define NOTHING_ALLOWED "{\"allow\": [], \"ports\": {\"3128\": {\"proxy\": true}}}"

static const char *bar_of(const struct rules *rules, const char *text)
{
    struct address address;
    assert_true(address_parse(text, &address));
    return rules_address_bar(rules, &address);
}

static void an_address_is_open_only_if_public_and_foreign_or_listed(void **state)
{
    (void)state;
    struct error err;
    OWNED(rules) struct rules *rules = rules_load("{}", "{\"network\": {\"private\": [\"10.2.0.0/16\"]}}", &err);
    assert_ok(rules, &err);
    assert_true(strings_contain(&rules->own_addresses, "127.0.0.1"));
    strings_add(&rules->own_addresses, "11.0.0.1");
    assert_null(bar_of(rules, "11.0.0.2"));
    assert_null(bar_of(rules, "10.2.3.4"));
    assert_string_equal(bar_of(rules, "10.3.0.1"), "private");
    assert_string_equal(bar_of(rules, "::ffff:11.0.0.1"), "this machine's own");
}

/* Wherever a stream is cut. */
static void assert_masked(const char *credential, const char *text, const char *expected)
{
    OWNED(strings) struct strings secrets = {0};
    scrub_learn(&secrets, credential);
    for (size_t piece = 1; piece <= strlen(text); piece++) {
        OWNED(buffer) struct buffer held = {0};
        OWNED(buffer) struct buffer out = {0};
        for (size_t at = 0; at < strlen(text); at += piece) {
            buffer_append(&held, text + at, strnlen(text + at, piece));
            scrub(&secrets, held.data, held.size);
            size_t ready = held.size - scrub_undecided(&secrets, held.data, held.size);
            buffer_append(&out, held.data, ready);
            buffer_consume(&held, ready);
        }
        buffer_add(&out, held.data);
        assert_string_equal(out.data, expected);
    }
}

static void a_credential_is_masked_in_each_usual_encoding(void **state)
{
    (void)state;
    static const char *const rows[][3] = {
        {"Bearer ab/cd+ef", "Bearer ab/cd+ef ab\\/cd+ef ab%2Fcd%2Bef ab/cd",
         "Bearer ******** ********* ************ ab/cd"},
        {"ab/cd+ef=", "<ab%2fcd%2bef%3d>", "<***************>"},
        {"ab/cd+ef=", "<ab/cd%2Bef%3D>", "<*************>"},
        {"ab/cd+ef=", "<ab%252Fcd%252Bef%253D>", "<*********************>"},
        {"ab/cd+ef=", "<ab/cd\\u002Bef=>", "<**************>"},
        {"ab/cd+ef=", "<ab/cd+ef\\u003d>", "<**************>"},
        {"ab/cd+ef=", "<ab&#x2F;cd&#43;ef=>", "<******************>"},
        {"&b'\\%25d", "<&amp;b&#039;\\\\%2525d>", "<********************>"},
        {"&b'\\%25d", "<&b'\\%25d>", "<********>"},
        {"ab/cd+ef=", "<61622f63642b65663d 61622F63642B65663D>", "<****************** ******************>"},
        {"Bearer key?>>key~~", "a2V5Pz4+a2V5fn4=", "**************4="},
        {"Bearer key?>>key~~", "QmVhcmVyIGtleT8-PmtleX5-", "QmVhcmVyIG**************"},
        {"Bearer key?>>key~~", "eyJrZXk/Pj5rZXl+fiJ9", "eyJ**************iJ9"},
        {"Basic YW5uOnNlc2FtZQ==", "ann:sesame sesame", "********** sesame"},
        {"c2tfc2VzYW1lOg==", "no key sk_sesame", "no key *********"},
        {"ab/cd+ef=", "ab%2Fcd%2Cef= ab/cd+ef", "ab%2Fcd%2Cef= ab/cd+ef"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_masked(rows[i][0], rows[i][1], rows[i][2]);
}

static void a_placeholder_for_a_credential_leaves_answers_alone(void **state)
{
    (void)state;
    OWNED(strings) struct strings secrets = {0};
    scrub_learn(&secrets, "1");
    scrub_learn(&secrets, "Bearer 1");
    char text[] = "HTTP/1.1 200 OK\r\nContent-Length: 11\r\nX-Echo: Bearer 1";
    scrub(&secrets, text, strlen(text));
    assert_string_equal(text, "HTTP/1.1 200 OK\r\nContent-Length: 11\r\nX-Echo: ********");
}

static void a_credential_goes_to_a_public_address_only_over_tls(void **state)
{
    (void)state;
    static const struct {
        const char *url, *key /* NULL for a header of plain text */, *address;
        bool allowed;
    } rows[] = {
        {"https://api.example.org", "open-sesame", "11.0.0.1", true},
        {"http://api.example.org", "open-sesame", "11.0.0.1", false},
        {"http://api.example.org:443", "open-sesame", "11.0.0.1", false},
        {"http://api.example.org", "short", "11.0.0.1", false},
        {"http://api.example.org", "open-sesame", "2600::1", false},
        {"http://api.example.org", "open-sesame", "::ffff:11.0.0.1", false},
        {"http://api.example.org", "open-sesame", "64:ff9b::11.0.0.1", false},
        {"http://api.example.org", "open-sesame", "10.2.3.4", true},
        {"http://api.example.org", "open-sesame", "::1", true},
        {"http://api.example.org", NULL, "11.0.0.1", true},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        setenv("TESTED_KEY", rows[i].key ? rows[i].key : "", 1);
        json_t *source = rows[i].key ? json_pack("{ss}", "env", "TESTED_KEY") : json_string("data");
        OWNED(json) json_t *definition = json_pack("{sss{so}}", "url", rows[i].url, "headers", "X-Key", source);
        struct error err;
        OWNED(service) struct service *service = service_load("llm", definition, &err);
        assert_ok(service, &err);
        struct address address;
        assert_true(address_parse(rows[i].address, &address));
        if (service_may_be_at(service, &address) != rows[i].allowed)
            fail_msg("row %zu: %s at %s", i, rows[i].url, rows[i].address);
    }
    unsetenv("TESTED_KEY");
}

static void what_is_held_back_says_nothing_about_the_credential(void **state)
{
    (void)state;
    OWNED(strings) struct strings secrets = {0};
    scrub_learn(&secrets, "sesame");
    assert_int_equal(scrub_undecided(&secrets, "guess ses", 9), scrub_undecided(&secrets, "guess xyz", 9));
    assert_int_equal(scrub_undecided(&secrets, "data: s\n\n", 9), 0);
}

static void a_request_stays_below_its_service(void **state)
{
    (void)state;
    static const struct {
        const char *base, *target, *path;
    } rows[] = {
        {"", "/", "/"},
        {"/v1", "/", "/v1"},
        {"/v1", "/?a=b", "/v1?a=b"},
        {"/v1/", "/chat", "/v1/chat"},
        {"/v1", "/a..b/c%2Fd?up=/../", "/v1/a..b/c%2Fd?up=/../"},
        {"/v1", "/..", NULL},
        {"/v1", "/a/../../admin", NULL},
        {"/v1", "/%2e%2E/admin", NULL},
        {"/v1", "/%252e%252e%252fadmin", NULL},
        {"/v1", "/..\\admin", NULL},
        {"/v1", "/..;/admin", NULL},
        {"/v1", "/..%00/", NULL},
        {"", "//other.test/", NULL},
        {"", "http://other.test/", NULL},
        {"", "*", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        OWNED_MEMORY char *path = service_path(&(struct service){.url.rest = rows[i].base}, rows[i].target, &err);
        if (!same_text(path, rows[i].path))
            fail_msg("%s became %s", rows[i].target, path ? path : "a refusal");
    }
}

static void an_unusable_credential_is_named_and_not_quoted(void **state)
{
    scratch_write(*state, "empty", "\n", 1);
    scratch_write(*state, "lines", "sesame\r\nX-More: 1\n", 18);
    static const char *const names[] = {"absent", "empty", "lines"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        OWNED_MEMORY char *path = path_join(*state, names[i]);
        json_t *headers = json_pack("{s{ss}}", "X-Key", "file", path);
        OWNED(json) json_t *definition = json_pack("{ssso}", "url", "https://api.test", "headers", headers);
        struct error err;
        assert_null(service_load("llm", definition, &err));
        assert_int_equal(err.kind, ERROR_INVALID);
        assert_contains(err.message, path);
        assert_null(strstr(err.message, "sesame"));
    }
}

static void a_credential_is_read_as_an_editor_saves_it(void **state)
{
    static const char saved[] = "\xef\xbb\xbf robot:sesame \r\n";
    scratch_write(*state, "login", saved, strlen(saved));
    OWNED_MEMORY char *path = path_join(*state, "login");
    OWNED(json) json_t *source = json_pack("{ss}", "file", path);
    OWNED(buffer) struct buffer credential = {0};
    struct error err;
    assert_ok(credential_read(source, &credential, &err), &err);
    assert_string_equal(credential.data, "robot:sesame");
}

static void converse(const struct rules *rules, struct ledger *ledger, const char *request, size_t size,
                     struct buffer *answer)
{
    struct error err;
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    assert_true(write_all(pair[0], request, size));
    shutdown(pair[0], SHUT_WR);
    connection_serve(&(struct connection){rules, ledger, rules_port(rules, 3128), pair[1], .calls = NULL});
    close(pair[1]);
    assert_ok(fd_stream(pair[0], sink_to_buffer, answer, &err), &err);
    close(pair[0]);
}

#define BYTES(text) text, sizeof(text) - 1

static void the_proxy_says_what_it_refuses(void **state)
{
    (void)state;
    static const struct {
        const char *request;
        size_t request_size;
        const char *answer;
        size_t answer_size;
    } rows[] = {
        {BYTES("CONNECT A.test:443 HTTP/1.1\r\n\r\n"),
         BYTES("HTTP/1.1 403 sandbatch refused a.test:443: it is not in")},
        {BYTES("GET http://a.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n"),
         BYTES("HTTP/1.1 403 sandbatch refused a.test:80")},
        {BYTES("CONNECT a.test HTTP/1.1\r\n\r\n"), BYTES("HTTP/1.1 400")},
        {BYTES("GET /relative HTTP/1.1\r\n\r\n"), BYTES("HTTP/1.1 400")},
        {BYTES("GET ftp://a.test/ HTTP/1.1\r\n\r\n"), BYTES("HTTP/1.1 400")},
        {BYTES("GET http://a.test@b.test/ HTTP/1.1\r\n\r\n"), BYTES("HTTP/1.1 400")},
        {BYTES("GET http://a.test/ HTTP/1.1\r\nHost : b.test\r\n\r\n"), BYTES("HTTP/1.1 400")},
        {BYTES("PUT http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
         BYTES("HTTP/1.1 400")},
        {BYTES("\x16\x03\x01 a TLS hello"), BYTES("HTTP/1.1 400")},
        {BYTES("\5\1\0"
               "\5\1\0\3\6a.test\1\273"),
         BYTES("\5\0"
               "\5\2")},
        {BYTES("\5\1\0"
               "\5\3\0\3\6a.test\1\273"),
         BYTES("\5\0"
               "\5\7")},
        {BYTES("\5\1\0"
               "\5\1\0\2\6a.test\1\273"),
         BYTES("\5\0"
               "\5\10")},
        {BYTES("GET http://a.test/ HTTP/1.1\r\nHalf: a hea"), BYTES("")},
        {BYTES("\5\1\2"), BYTES("\5\377")},
    };
    struct error err;
    OWNED(rules) struct rules *rules = rules_load(NOTHING_ALLOWED, "{}", &err);
    OWNED(ledger) struct ledger *ledger = ledger_new(rules, &err);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        OWNED(buffer) struct buffer answer = {0};
        converse(rules, ledger, rows[i].request, rows[i].request_size, &answer);
        if (answer.size < rows[i].answer_size || memcmp(buffer_text(&answer), rows[i].answer, rows[i].answer_size) != 0)
            fail_msg("row %zu got %s", i, buffer_text(&answer));
    }
}

/* Reads the first message of `text`, and says what it held and what was left, or what was wrong. */
static char *parse(llhttp_type_t type, const char *text)
{
    struct error err;
    OWNED_FD int fd = memfd_create("message", MFD_CLOEXEC);
    assert_true(write_all(fd, text, strlen(text)));
    lseek(fd, 0, SEEK_SET);
    OWNED(http_reader) struct http_reader reader = {.fd = fd, .type = type};
    bool read = http_read_head(&reader, &err);
    while (read && !reader.message.complete)
        read = http_read_more(&reader, &err);
    if (!read)
        return xstrdup(err.kind == ERROR_INVALID ? "invalid" : "cut");
    assert_non_null(strstr(text, buffer_text(&reader.message.target)));
    OWNED_MEMORY char *values = strings_join(&reader.message.values, ",");
    return xasprintf("%s|%s|%s", values, buffer_text(&reader.message.body), buffer_text(&reader.unread));
}

static void a_message_ends_where_http_says(void **state)
{
    (void)state;
    OWNED_MEMORY char *large = xasprintf("GET / HTTP/1.1\r\nA: %090000d\r\n\r\n", 0);
    const struct {
        llhttp_type_t type;
        const char *text, *parsed;
    } rows[] = {
        {HTTP_REQUEST, "GET /a HTTP/1.1\r\nEmpty:\r\nB: c\r\n\r\nnext", ",c||next"},
        {HTTP_REQUEST, "GET /?q=\xc3\xa9 HTTP/1.1\r\nB: \xc3\xa9\r\nContent-Length: 1\r\n\r\n\xff", "\xc3\xa9,1|\xff|"},
        {HTTP_REQUEST, "GET / HTTP/1.1\r\n\xc3\xa9: b\r\n\r\n", "invalid"},
        {HTTP_REQUEST, "PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\nabnext", "2|ab|next"},
        {HTTP_REQUEST, "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nT: t\r\n\r\nnext",
         "chunked|a|next"},
        {HTTP_REQUEST, "CONNECT a.test:1 HTTP/1.1\r\n\r\nearly", "||early"},
        {HTTP_REQUEST, "PUT / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\nab",
         "Upgrade,h2c,1|a|b"},
        {HTTP_REQUEST, "PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\na", "cut"},
        {HTTP_REQUEST, "PUT / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", "invalid"},
        {HTTP_REQUEST, "PUT / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", "invalid"},
        {HTTP_REQUEST, large, "invalid"},
        {HTTP_RESPONSE, "HTTP/1.1 200 OK\r\n\r\nto the end", "|to the end|"},
        {HTTP_RESPONSE, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\nearly",
         "Upgrade,tcp||early"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        OWNED_MEMORY char *parsed = parse(rows[i].type, rows[i].text);
        if (!same_text(parsed, rows[i].parsed))
            fail_msg("row %zu got %s", i, parsed);
    }
}

static void a_time_out_is_told_from_a_closed_port(void **state)
{
    (void)state;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    OWNED_FD int server_fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(server_fd, (void *)&address, sizeof(address)), 0);
    assert_int_equal(getsockname(server_fd, (void *)&address, &(socklen_t){sizeof(address)}), 0);
    OWNED_MEMORY char *http = xasprintf("GET http://127.0.0.1:%d/ HTTP/1.1\r\n\r\n", ntohs(address.sin_port));
    char socks[] = {5, 1, 0, 5, 1, 0, 1, 127, 0, 0, 1, 0, 0};
    memcpy(socks + sizeof(socks) - 2, &address.sin_port, 2);

    struct error err;
    OWNED(rules)
    struct rules *rules = rules_load("{\"allow\": [\"127.0.0.1:*\"], \"ports\": {\"3128\": {\"proxy\": true}}}",
                                     "{\"network\": {\"private\": [\"127.0.0.1\"]}}", &err);
    OWNED(ledger) struct ledger *ledger = ledger_new(rules, &err);
    OWNED(buffer) struct buffer refused = {0};
    OWNED(buffer) struct buffer late = {0};
    converse(rules, ledger, socks, sizeof(socks), &refused);
    converse(rules, ledger, http, strlen(http), &refused);
    assert_int_equal(refused.data[3], 5);
    assert_true(starts_with(refused.data + 12, "HTTP/1.1 502 "));

    /* A listener whose queue is full answers nobody. */
    OWNED_FD int filler_fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(listen(server_fd, 0), 0);
    assert_int_equal(connect(filler_fd, (void *)&address, sizeof(address)), 0);
    rules->connect_timeout_ms = 50;
    converse(rules, ledger, socks, sizeof(socks), &late);
    converse(rules, ledger, http, strlen(http), &late);
    assert_int_equal(late.data[3], 4);
    assert_true(starts_with(late.data + 12, "HTTP/1.1 504 "));
}

static size_t count_text(const struct buffer *bytes, const char *text)
{
    size_t count = 0;
    const char *start = buffer_text(bytes), *end = start + bytes->size;
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), text, strlen(text))); at++)
        count++;
    return count;
}

static void a_flood_of_events_is_counted_and_hides_no_refusal(void **state)
{
    (void)state;
    struct error err;
    OWNED(rules) struct rules *rules = rules_load("{}", "{}", &err);
    OWNED(ledger) struct ledger *ledger = ledger_new(rules, &err);
    for (int i = 0; i < 3 * LEDGER_EVENTS_MAX; i++)
        ledger_note(ledger, EVENT_ALLOWED, "again");
    ledger_note(ledger, EVENT_REFUSED, "the \x1b[2J one");
    ledger_sum_up(ledger);
    OWNED(channel) struct channel channel = {0};
    ledger_send(ledger, &channel);
    assert_int_equal(count_text(&channel.outgoing, "detail=again"), LEDGER_EVENTS_MAX);
    assert_int_equal(count_text(&channel.outgoing, "kind=gateway_limit"), 1);
    assert_int_equal(count_text(&channel.outgoing, "detail=the \\x1b[2J one"), 1);
    assert_int_equal(count_text(&channel.outgoing, "3000 allowed, 1 refused"), 1);
}

static int exit_code_of(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void *look_up_localhost(void *result)
{
    struct addrinfo *found;
    *(int *)result = getaddrinfo("localhost", "80", NULL, &found);
    return NULL;
}

static bool is_denied(long result)
{
    return result < 0 && errno == ENOSYS;
}

/* 0, or the number of the first expectation that fails. */
static int try_confinement(void)
{
    struct error err;
    if (!gateway_confine(&err))
        return 100;
    pthread_t thread;
    int looked_up = -1, fd = socket(AF_INET, SOCK_STREAM, 0);
    const bool expected[] = {
        getuid() != 0 && geteuid() != 0 && getegid() != 0,
        thread_start(&thread, look_up_localhost, &looked_up, &err) && pthread_join(thread, NULL) == 0 && !looked_up,
        open("/dev/null", O_RDONLY) >= 0,
        is_denied(open("/dev/null", O_WRONLY)),
        is_denied(execl("/bin/false", "false", NULL)),
        is_denied(fork()),
        is_denied(kill(getpid(), 0)),
        fd >= 0 && is_denied(listen(fd, 1)),
        is_denied(socket(AF_PACKET, SOCK_DGRAM, 0)),
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        if (!expected[i])
            return (int)i + 1;
    return 0;
}

static void a_confined_gateway_resolves_names_but_cannot_write_run_signal_or_listen(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0)
        _exit(try_confinement());
    assert_int_equal(exit_code_of(child), 0);
}

static void garbage_in_stream_frames_leaves_the_gateway_serving(void **state)
{
    (void)state;
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    assert_true(fd_set_nonblocking(pair[1]));
    pid_t child = fork();
    close(pair[child != 0]);
    if (child == 0)
        _exit(gateway_run(pair[1]) ? 0 : 1);

    OWNED(channel) struct channel host = {.in_fd = pair[0], .out_fd = pair[0]};
    channel_send(&host, FRAME_BOOT, 0, BYTES("orders=" NOTHING_ALLOWED "\0policy={}\0"));
    unsigned seed = 1;
    uint16_t port = htobe16(3128);
    for (int i = 0; i < 2000; i++) {
        int noise[] = {rand_r(&seed), rand_r(&seed)};
        enum frame_type type = FRAME_STREAM_OPEN + (unsigned)noise[0] % 5;
        if (i % 50)
            channel_send(&host, type, (uint32_t)noise[1] % 4, noise, (size_t)rand_r(&seed) % sizeof(noise));
        else
            channel_send(&host, FRAME_STREAM_OPEN, (uint32_t)noise[1] % 4, &port, sizeof(port));
    }
    channel_send(&host, FRAME_STREAM_OPEN, 9, &port, sizeof(port));
    channel_send(&host, FRAME_STREAM_DATA, 9, BYTES("CONNECT last.test:443 HTTP/1.1\r\n\r\n"));
    assert_true(write_all(pair[0], host.outgoing.data, host.outgoing.size));
    do
        channel_read(&host);
    while (!host.closed && !count_text(&host.incoming, "403 sandbatch refused last.test:443"));
    assert_false(host.closed);

    shutdown(pair[0], SHUT_WR);
    while (!host.closed)
        channel_read(&host);
    close(pair[0]);
    assert_int_equal(exit_code_of(child), 0);
}

static void a_git_login_goes_only_below_its_url(void **state)
{
    (void)state;
    static const struct {
        const char *url;
        bool covered;
    } rows[] = {
        {"https://git.test/team/app.git/info/refs", true}, {"https://GIT.test:443/team/app/info/refs", true},
        {"https://git.test/teams/app/info/refs", false},   {"http://git.test/team/app/info/refs", false},
        {"https://git.test:8443/team/app", false},         {"https://git.test.other.test/team/app", false},
        {"https://git.test/team/../other/app", false},     {"https://git.test/team/%2e%2e/other/app", false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_int_equal(git_login_covers("https://git.test/team", rows[i].url), rows[i].covered);
        assert_int_equal(git_login_covers("https://git.test/team/", rows[i].url), rows[i].covered);
    }
}

/* No transfer is run, so nothing is looked up or connected to. */
static void a_git_login_goes_to_a_public_address_only_over_https(void **state)
{
    (void)state;
    static const struct {
        const char *url, *address;
        bool sends_login, open;
    } rows[] = {
        {"http://git.test/app", "11.0.0.2", true, false}, {"http://git.test/app", "::ffff:11.0.0.2", true, false},
        {"http://git.test/app", "11.1.0.2", true, false}, {"http://git.test/app", "10.3.0.1", true, false},
        {"http://git.test/app", "10.2.0.1", true, true},  {"https://git.test/app", "11.0.0.2", true, true},
        {"http://git.test/app", "11.0.0.2", false, true},
    };
    struct error err;
    OWNED(rules)
    struct rules *rules = rules_load("{\"allow\": [\"git.test\"]}",
                                     "{\"network\": {\"private\": [\"10.2.0.0/16\", \"11.1.0.0/16\"]}}", &err);
    assert_ok(rules, &err);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        OWNED(dial) struct dial dial = {.rules = rules, .client_fd = -1, .sends_login = rows[i].sends_login};
        struct url url;
        struct address address;
        assert_true(address_parse(rows[i].address, &address));
        assert_ok(url_parse(rows[i].url, &url, &err), &err);
        assert_ok(dial_aim(&dial, &url, NULL, &err), &err);
        assert_int_equal(!dial_address_bar(&dial, &address), rows[i].open);
    }
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_is_open_only_if_public_and_foreign_or_listed),
        cmocka_unit_test(a_credential_is_masked_in_each_usual_encoding),
        cmocka_unit_test(a_placeholder_for_a_credential_leaves_answers_alone),
        cmocka_unit_test(a_credential_goes_to_a_public_address_only_over_tls),
        cmocka_unit_test(what_is_held_back_says_nothing_about_the_credential),
        cmocka_unit_test(a_request_stays_below_its_service),
        cmocka_unit_test_setup_teardown(an_unusable_credential_is_named_and_not_quoted, scratch_setup,
                                        scratch_teardown),
        cmocka_unit_test_setup_teardown(a_credential_is_read_as_an_editor_saves_it, scratch_setup, scratch_teardown),
        cmocka_unit_test(a_git_login_goes_only_below_its_url),
        cmocka_unit_test(a_git_login_goes_to_a_public_address_only_over_https),
        cmocka_unit_test(the_proxy_says_what_it_refuses),
        cmocka_unit_test(a_message_ends_where_http_says),
        cmocka_unit_test(a_confined_gateway_resolves_names_but_cannot_write_run_signal_or_listen),
        cmocka_unit_test(a_time_out_is_told_from_a_closed_port),
        cmocka_unit_test(a_flood_of_events_is_counted_and_hides_no_refusal),
        cmocka_unit_test(garbage_in_stream_frames_leaves_the_gateway_serving),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
