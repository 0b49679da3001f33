#include "jobs/sanitise/clean.h"

#include <string.h>
#include <utf8proc.h>

enum { ESC = 0x1b, BLACK_FLAG = 0x1f3f4, TAG_BASE = 0xe0000, CANCEL_TAG = 0xe007f };

enum character_class { VISIBLE, CONTROL, BIDI, INVISIBLE, TAG, JOINER, WORD_BREAK, SELECTOR };

/* In order. Left out on purpose: tabs and line ends; the separators 01-03 and 1C-1F; the soft hyphen; and the
 * left-to-right and right-to-left marks, which cannot reorder letters. */
static const struct {
    int32_t first;
    int32_t last;
    enum character_class class;
} classes[] = {
    {0x00, 0x00, CONTROL},        {0x04, 0x08, CONTROL},         {0x0e, 0x1b, CONTROL},
    {0x7f, 0x84, CONTROL},        {0x86, 0x9f, CONTROL},         {0x180e, 0x180e, WORD_BREAK},
    {0x200b, 0x200b, WORD_BREAK}, {0x200c, 0x200d, JOINER},      {0x202a, 0x202e, BIDI},
    {0x2060, 0x2065, INVISIBLE},  {0x2066, 0x206f, BIDI},        {0x3164, 0x3164, INVISIBLE},
    {0xfe00, 0xfe0f, SELECTOR},   {0xfeff, 0xfeff, INVISIBLE},   {0xffa0, 0xffa0, INVISIBLE},
    {0xfff0, 0xfffb, INVISIBLE},  {0x1d173, 0x1d17a, INVISIBLE}, {0xe0000, 0xe00ff, TAG},
    {0xe0100, 0xe01ef, SELECTOR}, {0xe01f0, 0xe0fff, INVISIBLE},
};

static enum character_class class_of(int32_t code_point)
{
    for (size_t i = 0; i < COUNT_OF(classes) && code_point >= classes[i].first; i++)
        if (code_point <= classes[i].last)
            return classes[i].class;
    return VISIBLE;
}

static bool within(int32_t code_point, int32_t first, int32_t last)
{
    return code_point >= first && code_point <= last;
}

/* Hebrew, Arabic, and the scripts of India and South-East Asia, whose spelling uses joiners. */
static bool in_joining_script(int32_t code_point)
{
    return within(code_point, 0x590, 0x1cff) || within(code_point, 0xa800, 0xabff) ||
           within(code_point, 0xfb1d, 0xfdff) || within(code_point, 0xfe70, 0xfefc) ||
           within(code_point, 0x10a00, 0x11fff) || within(code_point, 0x1e900, 0x1e95f);
}

static bool is_emoji(int32_t code_point)
{
    return within(code_point, 0x2190, 0x2bff) || within(code_point, 0x1f000, 0x1faff);
}

/* Thai, Lao, Tibetan, Myanmar, Khmer and Mongolian, which mark word ends with a space of no width. */
static bool in_unspaced_script(int32_t code_point)
{
    return within(code_point, 0xe00, 0x109f) || within(code_point, 0x1780, 0x18af);
}

static bool is_one_of(int32_t code_point, const char *set)
{
    return within(code_point, 1, 0x7e) && strchr(set, code_point);
}

void cleaner_count(struct cleaner *cleaner, enum removal kind, int count)
{
    struct tally *tally = &cleaner->removed[kind];
    if (!tally->count)
        tally->first_line = cleaner->line_feeds + 1;
    tally->count += count;
}

/* True when the character is part of an escape sequence. A sequence never runs past the end of a line, and takes
 * no quote or comma except in a title, so a stray ESC costs a table none of its cells. */
static bool continues_escape(struct cleaner *cleaner, int32_t code_point)
{
    enum escape_state state = cleaner->escape;
    cleaner->escape = ESCAPE_NONE;
    switch (state) {
    case ESCAPE_START:
        cleaner->escape = code_point == '['                 ? ESCAPE_CSI
                          : is_one_of(code_point, "]PX^_")  ? ESCAPE_STRING
                          : is_one_of(code_point, "()*+#%") ? ESCAPE_FINAL
                                                            : ESCAPE_NONE;
        return cleaner->escape != ESCAPE_NONE || within(code_point, '0', '~');
    case ESCAPE_FINAL:
        return within(code_point, '0', '~');
    case ESCAPE_CSI:
        if (within(code_point, '0', '?') || is_one_of(code_point, " !$"))
            cleaner->escape = ESCAPE_CSI;
        return cleaner->escape == ESCAPE_CSI || within(code_point, '@', '~');
    case ESCAPE_STRING:
        if (!is_one_of(code_point, "\a\r\n") && code_point != 0x9c)
            cleaner->escape = code_point == ESC ? ESCAPE_STRING_END : ESCAPE_STRING;
        return !is_one_of(code_point, "\r\n");
    case ESCAPE_STRING_END:
        cleaner->escape = ESCAPE_START;
        return continues_escape(cleaner, code_point);
    default:
        return false;
    }
}

static void settle_held(struct cleaner *cleaner, bool stays)
{
    if (!cleaner->held_count)
        return;
    if (stays)
        buffer_append(&cleaner->out, cleaner->held.data, cleaner->held.size);
    else
        cleaner_count(cleaner, cleaner->held_kind, cleaner->held_count);
    buffer_resize(&cleaner->held, 0);
    cleaner->held_count = 0;
}

static void hold(struct cleaner *cleaner, enum removal kind, const char *spelling, size_t size)
{
    if (cleaner->held_kind != kind)
        settle_held(cleaner, false);
    cleaner->held_kind = kind;
    cleaner->held_count++;
    buffer_append(&cleaner->held, spelling, size);
}

static void keep(struct cleaner *cleaner, int32_t code_point, const char *spelling, size_t size)
{
    settle_held(cleaner, false);
    buffer_append(&cleaner->out, spelling, size);
    cleaner->previous = code_point;
}

/* Tags stay only as a region's flag, such as Scotland's: the black flag, a short code, and the cancel tag. */
static void put_tag(struct cleaner *cleaner, int32_t code_point, const char *spelling, size_t size)
{
    int held = cleaner->held_kind == REMOVED_TAG ? cleaner->held_count : 0;
    int32_t letter = code_point - TAG_BASE;
    if (code_point == CANCEL_TAG && held >= 3) {
        settle_held(cleaner, true);
        keep(cleaner, code_point, spelling, size);
    } else if (cleaner->previous == BLACK_FLAG && held < 6 && (within(letter, 'a', 'z') || within(letter, '0', '9'))) {
        hold(cleaner, REMOVED_TAG, spelling, size);
    } else {
        settle_held(cleaner, false);
        cleaner_count(cleaner, REMOVED_TAG, 1);
    }
}

/* A joiner stays after an emoji or a letter that uses them, and before such a letter, as in a Latin word with a
 * Persian ending. */
static void put_joiner(struct cleaner *cleaner, int32_t code_point, const char *spelling, size_t size)
{
    int most = in_joining_script(cleaner->base) ? 2 : is_emoji(cleaner->base) && code_point == 0x200d;
    if (cleaner->joiners < most) {
        cleaner->joiners++;
        keep(cleaner, code_point, spelling, size);
    } else if (!cleaner->joiners && !cleaner->held_count) {
        hold(cleaner, REMOVED_INVISIBLE, spelling, size);
    } else {
        cleaner_count(cleaner, REMOVED_INVISIBLE, 1);
    }
}

/* One selector picks a character's form. A run of them hides bytes. */
static bool takes_selector(const struct cleaner *cleaner, int32_t selector)
{
    int32_t base = cleaner->base;
    if (cleaner->previous != base)
        return false;
    if (selector >= 0xe0100)
        return within(base, 0x3400, 0xfaff) || within(base, 0x20000, 0x3ffff);
    return base > 0xa0 || is_one_of(base, "0123456789#*");
}

static void put_visible(struct cleaner *cleaner, int32_t code_point, const char *spelling, size_t size)
{
    settle_held(cleaner, cleaner->held_kind == REMOVED_INVISIBLE && in_joining_script(code_point));
    keep(cleaner, code_point, spelling, size);
    cleaner->base = code_point;
    cleaner->joiners = 0;
}

void cleaner_put(struct cleaner *cleaner, int32_t code_point, const char *spelling, size_t size)
{
    if (cleaner->escape != ESCAPE_NONE && continues_escape(cleaner, code_point))
        return;
    enum character_class class = class_of(code_point);
    if (class == VISIBLE) {
        put_visible(cleaner, code_point, spelling, size);
        cleaner->line_feeds += *spelling == '\n';
    } else if (code_point == ESC) {
        cleaner->escape = ESCAPE_START;
        cleaner_count(cleaner, REMOVED_ESCAPE, 1);
    } else if (class == TAG) {
        put_tag(cleaner, code_point, spelling, size);
    } else if (class == JOINER) {
        put_joiner(cleaner, code_point, spelling, size);
    } else if ((class == SELECTOR && takes_selector(cleaner, code_point)) ||
               (class == WORD_BREAK && in_unspaced_script(cleaner->previous))) {
        keep(cleaner, code_point, spelling, size);
    } else {
        cleaner_count(cleaner,
                      class == CONTROL ? REMOVED_CONTROL
                      : class == BIDI  ? REMOVED_BIDI
                                       : REMOVED_INVISIBLE,
                      1);
    }
}

/* Passes the ordinary ASCII at the start in one piece, and gives its size. */
static size_t put_ascii_run(struct cleaner *cleaner, const char *text, size_t size)
{
    size_t run = 0;
    int64_t line_feeds = 0;
    for (; run < size; run++) {
        if (within(text[run], ' ', '~'))
            continue;
        if (!within(text[run], '\t', '\r'))
            break;
        line_feeds += text[run] == '\n';
    }
    if (run)
        put_visible(cleaner, text[run - 1], text, run);
    cleaner->line_feeds += line_feeds;
    return run;
}

void cleaner_put_text(struct cleaner *cleaner, const char *text, size_t size)
{
    for (size_t at = 0, used; at < size; at += used) {
        used = cleaner->escape == ESCAPE_NONE ? put_ascii_run(cleaner, text + at, size - at) : 0;
        if (used)
            continue;
        int32_t code_point;
        used = (size_t)utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(size - at), &code_point);
        cleaner_put(cleaner, code_point, text + at, used);
    }
}

void cleaner_break(struct cleaner *cleaner)
{
    settle_held(cleaner, false);
    cleaner->escape = ESCAPE_NONE;
    cleaner->previous = cleaner->base = cleaner->joiners = 0;
}

void cleaner_cleanup(struct cleaner *cleaner)
{
    buffer_cleanup(&cleaner->out);
    buffer_cleanup(&cleaner->held);
}
