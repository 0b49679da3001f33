#include <stdlib.h>

#include "jobs/sanitise/decode.h"
#include "tests/unit/support/desk.h"

static void a_command_alone_gets_the_defaults(void **state)
{
    const struct job *job = desk_accept(*state, "command: [echo, hi]");
    OWNED(json) json_t *json = spec_to_json(job->spec);
    OWNED_MEMORY char *text = json_compact(json);
    assert_string_equal(text,
                        "{\"name\":\"job\",\"runtime\":\"runsc\",\"image\":\"host\",\"policy\":\"strict\","
                        "\"command\":[\"echo\",\"hi\"],\"limits\":{\"timeout_ms\":60000,\"memory_bytes\":536870912,"
                        "\"cpu_millis\":1000,\"pids\":64,\"disk_bytes\":67108864,\"stdout_bytes\":1048576,"
                        "\"stderr_bytes\":1048576,\"artifacts_bytes\":67108864},\"network\":\"none\","
                        "\"isolation\":\"fresh\"}");
    assert_int_equal(job->pack.part_count, 0);
}

static void a_string_goes_to_the_shell_and_a_script_to_its_interpreter(void **state)
{
    assert_strings(&desk_accept(*state, "command: echo a | wc")->spec->command, "sh|-c|echo a | wc");
    assert_strings(&desk_accept(*state, "command: true")->spec->command, "sh|-c|true");
    assert_strings(&desk_accept(*state, "{script: x, language: node}")->spec->command, "node|__script__.js");
    const struct job *job = desk_accept(*state, "script: \"print('\\e[1m\\u200b')\"");
    assert_strings(&job->spec->command, "python3|__script__.py");
    assert_string_equal(json_text_at(desk_unpack(*state, &job->pack), "__script__.py"), "print('\033[1m\u200b')");
}

static void strings_stay_exactly_as_typed(void **state)
{
    const struct job *job = desk_accept(*state, "command: [x, 1.10, 0x1F, no, ~, 1e3, 12:30]\n"
                                                "env: {A: NO, B: 0123, C: null, D: 2026-01-02, E: , F: 1_000}");
    assert_strings(&job->spec->command, "x|1.10|0x1F|no|~|1e3|12:30");
    assert_strings(&job->spec->env, "A=NO|B=0123|C|D=2026-01-02|E=|F=1_000");
}

static void anchors_merge_keys_and_x_keys_work(void **state)
{
    const struct job *job = desk_accept(*state, "x-a: &a {A: 1, B: 1}\nx-b: &b {B: 2, C: 2}\nx-c: &c [echo]\n"
                                                "command: *c\nenv: {<<: [*a, *b], A: own}\nlimits: {x-why: because}");
    assert_strings(&job->spec->command, "echo");
    assert_strings(&job->spec->env, "A=own|B=1|C=2");
}

static void json_is_read_as_json(void **state)
{
    const struct job *job =
        desk_accept(*state, "\t{\n\t\"command\":[\"\\ud83d\\ude00 \\/ \\\\ud83d\",\"a\u2028 b\x7f\"],\n"
                            "\t\"name\":null,\"limits\":{\"cpus\":5E-01,\"timeout\":90}\n}\n");
    assert_strings(&job->spec->command, "\U0001f600 / \\ud83d|a\u2028 b\x7f");
    assert_int_equal(job->spec->limits.cpu_millis, 500);
    assert_int_equal(job->spec->limits.timeout_ms, 90000);
}

static void a_file_may_hold_several_jobs(void **state)
{
    struct desk *desk = *state;
    desk_accept(desk, "---\ncommand: a\n---\n# nothing\n---\n[{command: b}, {name: last, command: c}]\n---\n");
    assert_int_equal(submission_count(desk->submission), 3);
    assert_string_equal(desk_job(desk, 2)->spec->name, "last");
    assert_int_equal(desk->job.document, 2);
}

static void any_way_of_saving_gives_the_same_job(void **state)
{
    static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE"};
    struct desk *desk = *state;
    struct digest clean = desk_accept(desk, "name: caf\u00e9\nscript: |\n  a\n  b\n")->pack.sha256;
    for (size_t i = 0; i < 2 * COUNT_OF(encodings) - 1; i++) {
        char text[] = "\ufeffname: caf\u00e9\r\nscript: |\r\n  a\r\n  b\r\n", saved[256];
        char *in = text + (i % 2 ? 3 : 0), *out = saved;
        size_t left = strlen(in), room = sizeof(saved);
        iconv_t converter = iconv_open(encodings[i / 2], "UTF-8");
        assert_int_equal(iconv(converter, &in, &left, &out, &room), 0);
        iconv_close(converter);
        bool added = submission_add_text(desk_start(desk), "j", NULL, saved, sizeof(saved) - room, &desk->err);
        if (i % 2 && i > 1) { /* neither UTF-8 nor marked */
            assert_false(added);
            assert_contains(desk->err.message, "its encoding is not UTF-8");
            continue;
        }
        assert_ok(added, &desk->err);
        assert_string_equal(desk_job(desk, 0)->spec->name, "caf\u00e9");
        assert_string_equal(desk->job.pack.sha256.hex, clean.hex);
    }
}

static void errors_give_the_place_and_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"command: x\nlimts: {}", "job.yaml:2:1: unknown key \"limts\"; did you mean \"limits\"?"},
        {"command: x\ntimeout: 5", "job.yaml:2:1: unknown key \"timeout\" here; it belongs under \"limits\""},
        {"command: x\nname: a\nname: b", "job.yaml:3:1: duplicate key \"name\"; it is first given on line 2"},
        {"command: x\nlimits:\n\ttimeout: 5", "job.yaml:3:1: a tab is used as indent"},
        {"command: x\nenv:\n  A: b\n\tB: c", "job.yaml:4:1: a tab is used as indent"},
        {"command: x\nenv:\n\u00a0\u00a0A: b", "job.yaml:3:1: the line is indented with no-break spaces"},
        {"name:\u00a0a\ncommand: x", "there is a no-break space on this line or the one above"},
        {"```yaml\ncommand: x\n```",
         "job.yaml:1:1: found character that cannot start any token; remove the Markdown fence"},
        {"// note\n{\n  \"command\": \"x\"\n}", "a comment starts with #, not //"},
        {"{\n  // note\n  \"command\": \"x\"\n}", "a comment starts with #, not //"},
        {"command: echo a: b", "job.yaml:1:16: mapping values are not allowed in this context; check the indent"},
        {"command: \"x\nname: y", "that starts on line 1; a closing quote is missing"},
        {"command: [x, ${{ matrix.a }}]", "put quotes around a value that holds ${{ }}"},
        {"command: x\ncode: *.py", "put quotes around a value that starts with *"},
        {"command: x\nname: caf\xe9\n", "job.yaml:2:10: the file is not valid UTF-8"},
        {"command: a\033b", "job.yaml:1:11: the control character U+001B"},
        {"command: &a [*a]", "job.yaml:1:14: *a is an alias, but no value before it"},
        {"command: !!python/object x", "job.yaml:1:10: the YAML tag"},
        {"command: \"a\\0b\"", "job.yaml:1:10: command: a NUL character"},
        {"command: [a, [b]]", "job.yaml:1:14: an item of command must be a single value, not a list"},
        {"command: []", "job.yaml:1:10: command: the list is empty"},
        {"command: ['']", "the program's name is empty"},
        {"", "job.yaml:1:1: the manifest is empty"},
        {"hello", "job.yaml:1:1: a job must be a mapping"},
        {"name: x", "job.yaml:1:1: a job needs \"command\" or \"script\""},
        {"command: x\nscript: y", "job.yaml:2:9: a job has either"},
        {"command: x\nlanguage: bash", "job.yaml:2:11: \"language\" is only for a script"},
        {"command: x\nruntime: dokcer", "job.yaml:2:10: runtime: unknown value \"dokcer\"; did you mean \"docker\"?"},
        {"command: x\nimage: --privileged", "job.yaml:2:8: image: \"--privileged\" is not an image's name"},
        {"command: x\nname: \"a\\nb\"", "job.yaml:2:7: name: it must be one line"},
        {"command: x\nenv: {A=b: c}", "job.yaml:2:7: env: \"A=b\" is not a variable's name"},
        {"command: x\nlimits: {memory: lots}", "job.yaml:2:18: memory: \"lots\" is not a size"},
        {"command: x\nlimits: {memory: 512}", "the least is 32M (a number with no unit is bytes)"},
        {"command: x\nlimits: {timeout: 0}", "job.yaml:2:19: timeout: 0 is too small"},
        {"command: x\nlimits: {cpus: -1}", "is not a number of CPUs"},
        {"command: x\nlimits: {pids: 2000}", "job.yaml:2:16: pids: 2000 is more than the 1024 that policy \"strict\""},
        {"command: x\ninputs: [{text: a}]", "job.yaml:2:10: this input needs a file name"},
        {"command: x\ninputs: [{text: a, path: b}]", "job.yaml:2:10: an input needs exactly one of"},
        {"command: x\ninputs: [{text: a, as: ../b}]", "job.yaml:2:24: `as` must be a path below in/"},
        {"command: x\ninputs: [{text: a, as: /b}]", "`as` must be a path below in/"},
        {"command: x\ninputs: [{text: a, as: b}, {text: a, as: b/c}]", "job.yaml:2:28: two things would be at"},
        {"command: x\ninputs: [{text: '{', as: b.json}]", "job.yaml:2:10: not valid JSON at line 1, column 2"},
        {"command: x\ninputs: [{path: a, encoding: klingon}]", "job.yaml:2:30: encoding: unknown encoding"},
        {"command: x\nretries: {on: [failed]}", "job.yaml:2:10: retries needs the key \"max\""},
        {"command: x\npreload: ['os; x']", "is not a Python module's name"},
        {"command: x\nstep: put", "unknown key \"step\""},
        {"command: x\non_finish: rm", "unknown key \"on_finish\""},
        {"command: x\nschedule: {cron: '61 * * * *'}", "job.yaml:2:18: "},
        {"command: x\nschedule: {cron: '@daily', timezone: Mars/Base}", "job.yaml:2:38: "},
        {"command: x\nschedule: '@daily'\n---\ncommand: y\nkey: k", "job.yaml:5:6: \"key\" and \"schedule\" exclude"},
        {"command: x\nschedule: '@daily'\n---\ncommand: y\nschedule: '@hourly'", "job.yaml:5:11: a schedule covers"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        desk_refuse(*state, cases[i][0], cases[i][1]);
}

static void repeat(struct buffer *out, const char *text, size_t count)
{
    while (count--)
        buffer_add(out, text);
}

static void a_manifest_may_have_64_levels_and_no_more(void **state)
{
    for (size_t levels = 64; levels <= 65; levels++) {
        OWNED(buffer) struct buffer text = {0};
        buffer_add(&text, "command: x\nx-deep: &deep ");
        repeat(&text, "[", levels - 1);
        repeat(&text, "]", levels - 1);
        if (levels == 64) {
            desk_accept(*state, text.data);
            buffer_add(&text, "\nx-deeper: [*deep]");
        }
        desk_refuse(*state, text.data, "the limit of 64 levels");
    }
}

static void aliases_cannot_blow_a_manifest_up(void **state)
{
    OWNED(buffer) struct buffer text = {0};
    buffer_add(&text, "command: x\nx-0: &a0 x\n");
    for (int i = 1; i < 40; i++)
        buffer_printf(&text, "x-%d: &a%d [*a%d, *a%d, *a%d]\n", i, i, i - 1, i - 1, i - 1);
    desk_refuse(*state, text.data, "the limit of a million nodes");

    buffer_resize(&text, 0);
    buffer_add(&text, "x-text: &a ");
    repeat(&text, "0123456789", 100000);
    buffer_add(&text, "\ncommand: [");
    repeat(&text, "*a,", 100);
    desk_refuse(*state, text.data, "the limit of 64 MiB of text");
}

static void oversized_manifests_and_submissions_are_refused(void **state)
{
    OWNED(buffer) struct buffer text = {0};
    repeat(&text, "# 64 bytes ....................................................\n", (16 << 20) / 64 + 1);
    desk_refuse(*state, text.data, "job.yaml:1:1: larger than the limit of 16 MiB");

    buffer_resize(&text, 0);
    repeat(&text, "--- {}\n", 100001);
    desk_refuse(*state, text.data, "job.yaml:100001:5: a submission holds at most 100,000 jobs");
    desk_refuse(*state, "{command: x, matrix: {n: {range: [1, 100000]}}}\n---\ncommand: y", "at most 100,000 jobs");

    buffer_resize(&text, 0);
    buffer_add(&text, "command: ");
    repeat(&text, "12345678", 16 * 1024);
    desk_refuse(*state, text.data, "longer than Linux's limit of 128K");
}

static void memory_grows_to_hold_the_disk_or_is_refused_with_a_value_that_does(void **state)
{
    assert_int_equal(desk_accept(*state, "{script: x, limits: {memory: 32M}}")->spec->limits.memory_bytes, 32 * MIB);
    assert_int_equal(desk_accept(*state, "{script: x, limits: {memory: 64M, disk: 64M}}")->spec->limits.memory_bytes,
                     64 * MIB);
    assert_int_equal(desk_accept(*state, "{script: x, limits: {disk: 1G}}")->spec->limits.memory_bytes, 1536 * MIB);
    desk_refuse(*state, "script: x\nlimits: {disk: 200M, memory: 128M}\nruntime: docker",
                "job.yaml:2:30: memory: 128M is too low");
    assert_contains(((struct desk *)*state)->err.message, "at least 232M");
    desk_accept(*state, "script: x\nlimits: {disk: 200M, memory: 232M}\nruntime: docker");
    desk_accept(*state, "script: x\nlimits: {disk: 2G, memory: 128M}"); /* on disk */
}

static void memory_grows_to_hold_the_pack(void **state)
{
    struct limits max = {.memory_bytes = GIB}, limits = {.memory_bytes = 512 * MIB, .disk_bytes = 64 * MIB};
    struct error *err = &((struct desk *)*state)->err;
    assert_true(limits_fit_memory(&limits, (struct chosen_limits){0}, 200 * MIB, false, &max, "p", err));
    assert_int_equal(limits.memory_bytes, 512 * MIB);
    assert_false(limits_fit_memory(&limits, (struct chosen_limits){.memory = true}, 600 * MIB, false, &max, "p", err));
    assert_contains(err->message, "at least 632M");
    assert_true(limits_fit_memory(&limits, (struct chosen_limits){0}, 600 * MIB, false, &max, "p", err));
    assert_int_equal(limits.memory_bytes, GIB);
    assert_false(limits_fit_memory(&limits, (struct chosen_limits){0}, 1000 * MIB, false, &max, "p", err));
    assert_contains(err->message, "max.memory");
}

static void every_key_survives_storing(void **state)
{
    struct desk *desk = *state;
    desk_policy(desk, "extends: standard\napproval: required\nservices: {llm: {url: 'https://api.example.org'}}");
    const struct job *job = desk_accept(
        desk, "name: n\nruntime: docker\nimage: python:3\nscript: x\nstdin: s\nenv: {A: b}\nlimits: {memory: 1G}\n"
              "network: {allow: ['db.example.org:5432'], forward: {5432: 'db.example.org:5432'}}\nservices: llm\n"
              "retries: {max: 2, backoff: 10s, on: [timeout]}\nneeds: [7]\nmatrix: {m: [v]}\nkey: k\npriority: -3\n"
              "labels: {l: v}\npreload: [pandas]\nisolation: shared\ninputs: [{from: 8}]");
    OWNED(json) json_t *json = spec_to_json(job->spec);
    OWNED_MEMORY char *text = json_compact(json);
    OWNED(spec) struct spec *spec = spec_restore(text, &desk->err);
    OWNED(json) json_t *again = spec_to_json(spec);
    assert_true(json_equal(json, again));
    assert_true(spec->shared && spec->has_stdin && spec->needs_approval && spec->needs_gathering &&
                spec->chosen.memory);
    assert_int_equal(spec->network, NETWORK_ALLOW);
    assert_int_equal(spec->priority, -3);
    assert_int_equal(spec->retries.backoff_ms, 10000);
    assert_int_equal(spec->retries.on, 1U << STATUS_TIMEOUT);
    assert_strings(&spec->needs, "7|8");
    assert_strings(&spec->env, "A=b|MATRIX_M=v");
    assert_string_equal(json_text_at(spec->network_forward, "5432"), "db.example.org:5432");
    assert_null(spec_restore("{}", &desk->err));
}

static void a_schedule_is_the_files(void **state)
{
    struct desk *desk = *state;
    const char *name;
    desk_accept(desk,
                "command: a\n---\nname: b\ncommand: b\nschedule: {cron: 30 2 * * *, overlap: queue, catch_up: none}");
    const struct timetable *timetable = submission_timetable(desk->submission, &name);
    assert_string_equal(name, "b");
    assert_string_equal(timetable->cron, "30 2 * * *");
    assert_int_equal(timetable->overlap, OVERLAP_QUEUE);
    assert_int_equal(timetable->catch_up, CATCH_UP_NONE);
    desk_accept(desk, "command: a");
    assert_null(submission_timetable(desk->submission, &name));
}

static void a_matrix_gives_a_job_for_each_combination(void **state)
{
    struct desk *desk = *state;
    desk_accept(
        desk, "name: t-${{ matrix.py }}\nimage: python:${{matrix.py}}\nlabels: {n: '${{ matrix.try-n }}'}\n"
              "command: [echo, '${{ matrix.try-n }} ${{ other }}']\nmatrix: {py: [3.9, 3.10], try-n: {range: [1, 3]}}");
    assert_int_equal(submission_count(desk->submission), 6);
    const struct spec *spec = desk_job(desk, 4)->spec;
    assert_string_equal(spec->name, "t-3.10");
    assert_string_equal(spec->image, "python:3.10");
    assert_strings(&spec->command, "echo|2 ${{ other }}");
    assert_strings(&spec->env, "MATRIX_PY=3.10|MATRIX_TRY_N=2");
    assert_string_equal(json_text_at(spec->labels, "n"), "2");
    assert_string_equal(json_text_at(spec->params, "py"), "3.10");
}

static void a_matrix_fills_in_settings_and_keeps_its_order(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "cases.csv", "lang,time,text\nsh,5,a\npython,,b\nsh,5,c\nnode,1m,d\n");
    desk_accept(desk, "command: first\n---\nscript: ${{ matrix.case.text }}\nlanguage: ${{ matrix.case.lang }}\n"
                      "limits: {timeout: '${{ matrix.case.time }}', memory: '${{ matrix.size }}M'}\n"
                      "retries: ${{ matrix.n }}\npriority: -${{ matrix.n }}\nkey: k-${{ matrix.case.text }}\n"
                      "inputs: [{text: '1', as: x, type: '${{ matrix.type }}'}]\n"
                      "matrix: {n: [1, 2], case: {rows: cases.csv}, free: [x, y], size: [128, 256], type: [json]}\n"
                      "---\ncommand: last");
    assert_int_equal(submission_count(desk->submission), 34);
    const int64_t default_ms = desk_job(desk, 0)->spec->limits.timeout_ms;
    for (size_t i = 0; i < 32; i++) {
        const struct job *job = desk_job(desk, 1 + i);
        const size_t row = i / 4 % 4;
        const char *text = (const char *[]){"a", "b", "c", "d"}[row];
        const char *file = (const char *[]){"__script__.sh", "__script__.py", "__script__.sh", "__script__.js"}[row];
        assert_string_equal(json_text_at(desk_unpack(desk, &job->pack), file), text);
        assert_string_equal(job->spec->key + strlen("k-"), text);
        assert_string_equal(json_text_at(job->spec->params, "free"), i / 2 % 2 ? "y" : "x");
        assert_int_equal(job->spec->limits.timeout_ms, ((int64_t[]){5000, default_ms, 5000, 60000})[row]);
        assert_int_equal(job->spec->limits.memory_bytes, (i % 2 ? 256 : 128) * MIB);
        assert_int_equal(job->spec->retries.max, 1 + i / 16);
        assert_int_equal(job->spec->priority, -job->spec->retries.max);
        assert_int_equal(job->matrix, 1);
    }
    assert_strings(&desk_job(desk, 33)->spec->command, "sh|-c|last");
}

static void a_matrix_over_files_shares_what_is_common(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "main.py", "code");
    desk_write(desk, "data/a.csv", "first");
    desk_write(desk, "data/b [2].csv", "second\033[0m");
    struct pack first =
        desk_accept(desk, "command: 'echo ${{ matrix.file.name }} ${{ matrix.file.stem }}'\ncode: main.py\n"
                          "inputs: ['${{ matrix.file }}']\nmatrix: {n: [1, 2], file: {glob: data/*.csv}}")
            ->pack;
    assert_packed(desk, &desk->job, "main.py in/a.csv");
    assert_findings(&desk->job.findings, "");
    assert_int_equal(desk_job(desk, 2)->pack.parts[1].offset, first.parts[1].offset);

    const struct job *job = desk_job(desk, 3);
    assert_int_equal(job->pack.parts[0].offset, first.parts[0].offset);
    assert_string_equal(json_text_at(desk_unpack(desk, &job->pack), "in/b [2].csv"), "second");
    assert_strings(&job->spec->command, "sh|-c|echo b [2].csv b [2]");
    assert_findings(&job->findings, "in/b [2].csv:terminal_escape");
    assert_string_equal(json_text_at(json_array_get(desk_job(desk, 0)->spec->inputs, 0), "path"), "in/a.csv");
}

static void a_bad_matrix_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {"command: x ${{ matrix.regoin }}\nmatrix: {region: [a]}",
         "job.yaml:1:10: the matrix has no \"regoin\"; did you"},
        {"command: x ${{ matrix.a + 1 }}\nmatrix: {a: [a]}", "write ${{ matrix.a }}"},
        {"command: x\nschedule: ${{ matrix.a }}\nmatrix: {a: [a]}",
         "job.yaml:2:11: ${{ }} cannot be used in \"schedule\""},
        {"command: x\nlimits:\n  timeout: ${{ matrix.a }}\nmatrix: {a: [1s, soon]}",
         "job.yaml:3:12: timeout: \"soon\" is not a duration"},
        {"command: x\nlimits:\n  memory: ${{ matrix.a }}\nmatrix: {a: [1G, 1T]}", "that policy \"strict\" allows"},
        {"command: x\npolicy: ${{ matrix.a }}\nmatrix: {a: [strict, open]}", "may not choose policy \"open\""},
        {"script: x\nlanguage: ${{ matrix.lagn }}\nmatrix: {lang: [sh]}", "job.yaml:2:11: the matrix has no \"lagn\""},
        {"command: x\npriority: ${{ matrix.a }}\nmatrix: {a: {range: [0, 1000]}}", "1,000 different settings"},
        {"command: x\nmatrix: {a: []}", "job.yaml:2:13: matrix.a: the list is empty"},
        {"command: x\nmatrix: {a: {glob: '*.none'}}", "job.yaml:2:20: \"*.none\" matches nothing"},
        {"command: x\nmatrix: {a: {range: [5, 1]}}", "range takes the first and the last"},
        {"command: x\nmatrix: {a-b: [1], a_b: [1]}", "would share $MATRIX_A_B"},
        {"command: x\nenv: {MATRIX_A: 1}\nmatrix: {a: [1]}", "the matrix sets MATRIX_A itself"},
        {"command: x\nmatrix: {a: {range: [1, 1000]}, b: {range: [1, 101]}}", "the limit of 100,000 jobs"},
        {"command: x\ninputs: ['${{ matrix.a }}']\nmatrix: {a: [../home/config.yaml]}", "sandbatch's own folder"},
        {"command: x\ninputs: [{text: t, as: '${{ matrix.a }}'}]\nmatrix: {a: [ok, ../up]}",
         "`as` must be a path below"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        desk_refuse(*state, cases[i][0], cases[i][1]);
}

static void needs_must_exist_and_form_no_cycle(void **state)
{
    desk_accept(*state,
                "[{name: c, command: x, needs: [a, b, 12]}, {name: b, command: x, needs: a}, {name: a, command: x}]");
    desk_refuse(*state, "name: extract\ncommand: x\n---\ncommand: x\nneeds: [extrct]",
                "job.yaml:5:9: no job in this submission is named \"extrct\"; did you mean \"extract\"?");
    desk_refuse(*state, "{name: a, command: x, needs: a}", "in a cycle: a -> a");
    desk_refuse(*state,
                "- {name: a, command: x, needs: b}\n- {name: b, command: x, needs: c}\n"
                "- {name: c, command: x, inputs: [{from: a}]}",
                "job.yaml:3:41: these jobs need each other in a cycle: a -> b -> c -> a");
}

static void needs_link_at_most_two_million_pairs_of_jobs(void **state)
{
#define TWO_MATRICES(name, need, count)                                              \
    "- {name: '" name "', command: x, matrix: {i: {range: [1, 1000]}, j: [1, 2]}}\n" \
    "- {needs: " need ", command: x, matrix: {i: {range: [1, " count "]}}}"
    desk_accept(*state, TWO_MATRICES("a", "a", "1000"));
    desk_refuse(*state, TWO_MATRICES("a", "a", "1001"),
                "job.yaml:2:11: a submission's needs may link at most 2,000,000");
    desk_accept(*state, TWO_MATRICES("a${{ matrix.j }}", "a1", "2000"));
    desk_refuse(*state, TWO_MATRICES("a${{ matrix.j }}", "[a1, 7]", "2000"), "at most 2,000,000 pairs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DESK_TEST(a_command_alone_gets_the_defaults),
        DESK_TEST(a_string_goes_to_the_shell_and_a_script_to_its_interpreter),
        DESK_TEST(strings_stay_exactly_as_typed),
        DESK_TEST(anchors_merge_keys_and_x_keys_work),
        DESK_TEST(json_is_read_as_json),
        DESK_TEST(a_file_may_hold_several_jobs),
        DESK_TEST(any_way_of_saving_gives_the_same_job),
        DESK_TEST(errors_give_the_place_and_the_cause),
        DESK_TEST(a_manifest_may_have_64_levels_and_no_more),
        DESK_TEST(aliases_cannot_blow_a_manifest_up),
        DESK_TEST(oversized_manifests_and_submissions_are_refused),
        DESK_TEST(memory_grows_to_hold_the_disk_or_is_refused_with_a_value_that_does),
        DESK_TEST(memory_grows_to_hold_the_pack),
        DESK_TEST(every_key_survives_storing),
        DESK_TEST(a_schedule_is_the_files),
        DESK_TEST(a_matrix_gives_a_job_for_each_combination),
        DESK_TEST(a_matrix_over_files_shares_what_is_common),
        DESK_TEST(a_matrix_fills_in_settings_and_keeps_its_order),
        DESK_TEST(a_bad_matrix_is_refused),
        DESK_TEST(needs_must_exist_and_form_no_cycle),
        DESK_TEST(needs_link_at_most_two_million_pairs_of_jobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
