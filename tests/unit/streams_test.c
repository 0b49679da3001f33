#include <endian.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "runtimes/channel/streams.h"
#include "tests/unit/support/unit.h"

enum { PORT = 3128, GUEST = 0, GATEWAY = 1 };

/* Two multiplexers, whose channels the test carries from one to the other. */
struct link {
    struct channel channels[2];
    struct streams ends[2];
    int accepted_fd; /* the far side of the newest stream */
};

static int link_setup(void **state)
{
    struct link *link = xcalloc(1, sizeof(*link));
    for (int side = GUEST; side <= GATEWAY; side++)
        link->ends[side].channel = &link->channels[side];
    *state = link;
    return 0;
}

static int link_teardown(void **state)
{
    OWNED_MEMORY struct link *link = *state;
    for (int side = GUEST; side <= GATEWAY; side++) {
        streams_cleanup(&link->ends[side]);
        channel_cleanup(&link->channels[side]);
    }
    return 0;
}

static int make_pair(int *other_fd)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    *other_fd = pair[1];
    return pair[0];
}

static void carry(struct link *link, int from)
{
    OWNED(channel) struct channel wire = {.incoming = link->channels[from].outgoing};
    link->channels[from].outgoing = (struct buffer){0};
    struct streams *to = &link->ends[!from];
    for (struct frame frame; channel_next(&wire, &frame) == FRAME_FOUND;)
        if (frame.type != FRAME_STREAM_OPEN)
            streams_receive(to, &frame);
        else if (streams_offered(to, &frame) == PORT)
            streams_accept(to, &frame, make_pair(&link->accepted_fd));
}

static void settle(struct link *link)
{
    for (int turn = 0; turn < 16; turn++) {
        struct pollfd fds[STREAMS_MAX];
        size_t count = streams_poll_set(&link->ends[turn % 2], fds);
        poll(fds, count, 0);
        streams_serve(&link->ends[turn % 2], fds, count);
        carry(link, turn % 2);
    }
}

static int open_stream(struct link *link)
{
    int client_fd;
    streams_open(&link->ends[GUEST], make_pair(&client_fd), PORT, NULL);
    settle(link);
    return client_fd;
}

static void assert_arrives(struct link *link, int from_fd, int to_fd, const char *text)
{
    char got[16] = "";
    assert_true(write_all(from_fd, text, strlen(text)));
    settle(link);
    assert_int_equal(read(to_fd, got, sizeof(got) - 1), strlen(text));
    assert_string_equal(got, text);
}

static void an_answer_can_follow_a_half_close(void **state)
{
    struct link *link = *state;
    OWNED_FD int client_fd = open_stream(link);
    assert_arrives(link, client_fd, link->accepted_fd, "question");
    shutdown(client_fd, SHUT_WR);
    settle(link);
    assert_int_equal(read(link->accepted_fd, &(char){0}, 1), 0);
    assert_arrives(link, link->accepted_fd, client_fd, "answer");
    close(link->accepted_fd);
    settle(link);
    assert_int_equal(read(client_fd, &(char){0}, 1), 0);
    assert_int_equal(link->ends[GUEST].count + link->ends[GATEWAY].count, 0);
}

static size_t fill(struct link *link, int fd)
{
    size_t total = 0;
    for (size_t before = 1; before != total && total < 64 * STREAM_WINDOW_BYTES; settle(link)) {
        before = total;
        for (char block[4096];
             memset(block, (char)(total / sizeof(block)), sizeof(block)) && write(fd, block, sizeof(block)) > 0;)
            total += sizeof(block);
    }
    return total;
}

static void a_stalled_stream_holds_up_no_other_and_loses_nothing(void **state)
{
    struct link *link = *state;
    OWNED_FD int stalled_fd = open_stream(link);
    OWNED_FD int stalled_far_fd = link->accepted_fd;
    size_t sent = fill(link, stalled_fd);
    assert_in_range(sent, STREAM_WINDOW_BYTES, 4 * STREAM_WINDOW_BYTES);

    OWNED_FD int other_fd = open_stream(link);
    OWNED_FD int other_far_fd = link->accepted_fd;
    assert_arrives(link, other_fd, other_far_fd, "still moving");

    for (size_t offset = 0; offset < sent; offset += 4096) {
        char block[4096];
        settle(link);
        assert_int_equal(read(stalled_far_fd, block, sizeof(block)), sizeof(block));
        assert_int_equal(block[sizeof(block) - 1], (char)(offset / sizeof(block)));
    }
}

static void a_client_that_goes_stops_an_endless_server(void **state)
{
    struct link *link = *state;
    close(open_stream(link));
    assert_true(write_all(link->accepted_fd, "more", 4));
    settle(link);
    assert_int_equal(link->ends[GUEST].count + link->ends[GATEWAY].count, 0);
    close(link->accepted_fd);
}

static void a_peer_that_ignores_its_credit_loses_the_stream(void **state)
{
    struct link *link = *state;
    OWNED_FD int client_fd = open_stream(link);
    OWNED_MEMORY char *flood = xcalloc(4, STREAM_WINDOW_BYTES);
    channel_send(&link->channels[GUEST], FRAME_STREAM_DATA, 1, flood, 4 * STREAM_WINDOW_BYTES);
    settle(link);
    assert_int_equal(link->ends[GATEWAY].count, 0);
    close(link->accepted_fd);
}

static void a_peer_cannot_give_more_credit_than_a_window(void **state)
{
    struct link *link = *state;
    OWNED_FD int client_fd = open_stream(link);
    channel_send(&link->channels[GUEST], FRAME_STREAM_CREDIT, 1, &(uint32_t){htobe32(1)}, 4);
    settle(link);
    assert_int_equal(link->ends[GATEWAY].count, 0);
    close(link->accepted_fd);
}

static void streams_past_the_most_are_refused(void **state)
{
    struct link *link = *state;
    for (uint32_t number = 1; number <= STREAMS_MAX + 5; number++) {
        link->accepted_fd = -1;
        channel_send(&link->channels[GUEST], FRAME_STREAM_OPEN, number, &(uint16_t){htobe16(PORT)}, 2);
        carry(link, GUEST);
        fd_cleanup(&link->accepted_fd);
    }
    assert_int_equal(link->ends[GATEWAY].count, STREAMS_MAX);
    assert_int_equal(link->channels[GATEWAY].outgoing.size, 5 * FRAME_HEADER_BYTES);
}

#define LINK_TEST(name) cmocka_unit_test_setup_teardown(name, link_setup, link_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LINK_TEST(an_answer_can_follow_a_half_close),
        LINK_TEST(a_stalled_stream_holds_up_no_other_and_loses_nothing),
        LINK_TEST(a_client_that_goes_stops_an_endless_server),
        LINK_TEST(a_peer_that_ignores_its_credit_loses_the_stream),
        LINK_TEST(a_peer_cannot_give_more_credit_than_a_window),
        LINK_TEST(streams_past_the_most_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
