# What a manifest's `language` may be. A policy's `languages` has the same form, and adds to these or replaces them.
python: {file: __script__.py, run: [python3, __script__.py]}
sh: {file: __script__.sh, run: [sh, __script__.sh]}
bash: {file: __script__.sh, run: [bash, __script__.sh]}
node: {file: __script__.js, run: [node, __script__.js]}
ruby: {file: __script__.rb, run: [ruby, __script__.rb]}
perl: {file: __script__.pl, run: [perl, __script__.pl]}
pytest: {file: __script__.py, run: [python3, -m, pytest, __script__.py]}
c:
  file: __script__.c
  compile: [cc, -O2, -pthread, -o, __script__, __script__.c, -lm]
  run: [./__script__]
cpp:
  file: __script__.cpp
  compile: [c++, -std=gnu++20, -O2, -pthread, -o, __script__, __script__.cpp]
  run: [./__script__]
cpp17: # as SandboxFusion compiles it, with no optimiser
  file: __script__.cpp
  # gVisor maps at most 128M of stack, and never grows it. So the program first maps the rest of limits.stack below that.
  compile: |
    exec c++ -std=c++17 -pthread -o __script__ __script__.cpp -x c++ - <<'END'
    #include <stdio.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <sys/resource.h>
    __attribute__((constructor(101))) static void extend_stack()
    {
        const unsigned long mapped = 128UL << 20;
        unsigned long low, high, free_from = 0;
        char line[512];
        rlimit limit;
        if (getrlimit(RLIMIT_STACK, &limit) || limit.rlim_cur <= mapped || limit.rlim_cur == RLIM_INFINITY)
            return;
        const unsigned long rest = (limit.rlim_cur - mapped) & ~0xffffUL;
        FILE *maps = fopen("/proc/self/maps", "r");
        while (maps && fgets(line, sizeof(line), maps) && sscanf(line, "%lx-%lx", &low, &high) == 2) {
            if (strstr(line, "[stack]") && high - low == mapped && low - free_from >= rest)
                mmap((void *)(low - rest), rest, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
            free_from = high;
        }
        if (maps)
            fclose(maps);
    }
    END
  run: [./__script__]
go:
  file: script__.go # Go ignores a file whose name starts with _
  compile: [go, build, -o, __script__, script__.go]
  run: [./__script__]
rust:
  file: __script__.rs
  compile: [rustc, --edition, "2021", -O, -o, __script__, __script__.rs]
  run: [./__script__]
rust2015: # as SandboxFusion compiles it, so that an overflow panics
  file: __script__.rs
  compile: [rustc, -o, __script__, __script__.rs]
  run: [./__script__]
java:
  file: __script__.java
  # javac wants the file to be named after its public class. That class is run if it has a main, or else one that has.
  compile: |
    public='public[[:space:]]+((final|abstract|sealed)[[:space:]]+)*(class|record|enum|interface)[[:space:]]+([[:alnum:]_]+).*'
    name=$(for start in '^' '^[^"*/]*'; do sed -nE "s/$start$public/\4/p" __script__.java; done | head -n 1)
    mkdir -p .java && cp __script__.java ".java/${name:=Main}.java" && javac -d .java ".java/$name.java" || exit
    cd .java
    for classes in "$name.class" '*.class'; do grep -rlF --include "$classes" '([Ljava/lang/String;)V' . | xargs -r grep -l main; done |
        sed -n '1 { s/\.class$//; s|^\./||; s|/|.|g; p }' >main
    [ -s main ] || { echo 'error: no class has a main(String[]) method' >&2; exit 1; }
  run: [java, -ea, -cp, .java, "@.java/main"]
