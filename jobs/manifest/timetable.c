#include "jobs/manifest/timetable.h"

#include <strings.h>

#include "jobs/manifest/warnings.h"

/* A crontab's CRON_TZ=ZONE becomes `timezone`. */
static bool move_zone(json_t *schedule, const struct node *node, struct error *err)
{
    const char *expression = json_text_at(schedule, "cron"), *named = json_text_at(schedule, "timezone");
    OWNED_MEMORY char *zone = cron_take_zone(&expression);
    if (zone && named && strcasecmp(zone, named) != 0)
        return node_error(node, err, "the schedule names two time zones, %.100s and %.100s; remove one", zone, named);
    if (zone) {
        json_object_set_new(schedule, "timezone", json_string(zone));
        json_object_set_new(schedule, "cron", json_string(expression));
    }
    return true;
}

static bool read_timetable(struct manifest *manifest, struct error *err)
{
    json_t *schedule = json_object_get(manifest->settings, "schedule");
    const struct node *node = node_at_key(manifest->node, "schedule");
    struct timetable *out = &manifest->timetable;
    if (!move_zone(schedule, node, err))
        return false;
    *out = (struct timetable){
        .cron = json_text_at(schedule, "cron"),
        .timezone = json_text_at(schedule, "timezone"),
        .overlap = choice_index(overlap_names, json_text_at(schedule, "overlap")),
        .catch_up = choice_index(catch_up_names, json_text_at(schedule, "catch_up")),
        .pause_after = json_integer_at(schedule, "pause_after", 0),
    };
    OWNED(cron) struct cron *in_utc = cron_parse(out->cron, NULL, err);
    OWNED(cron) struct cron *in_zone = in_utc ? cron_parse(out->cron, out->timezone, err) : NULL;
    if (in_zone && cron_surprise(in_zone))
        manifest_warn(&manifest->findings, node_at_key(node, "cron"), "cron \"%.100s\": %s", out->cron,
                      cron_surprise(in_zone));
    return in_zone || node_blame(node_at_key(node, in_utc ? "timezone" : "cron"), err);
}

bool file_schedule_add(struct file_schedule *file, struct manifest *manifest, struct error *err)
{
    const json_t *schedule = json_object_get(manifest->settings, "schedule");
    if (schedule && file->scheduled && !json_equal(schedule, json_object_get(file->scheduled->settings, "schedule")))
        return node_error(node_at_key(manifest->node, "schedule"), err,
                          "a schedule covers its whole file, and an "
                          "earlier job has a different one; move this job to a file of its own");
    if (schedule && !file->scheduled)
        file->scheduled = manifest;
    if (manifest->spec->key && !file->keyed)
        file->keyed = manifest;
    return true;
}

bool file_schedule_finish(const struct file_schedule *file, struct error *err)
{
    if (file->scheduled && file->keyed)
        return node_error(node_at_key(file->keyed->node, "key"), err,
                          "\"key\" and \"schedule\" exclude each other, as every "
                          "firing would give the first one's job; remove the key");
    return !file->scheduled || read_timetable(file->scheduled, err);
}
