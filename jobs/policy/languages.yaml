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
go:
  file: script__.go # Go ignores a file whose name starts with _
  compile: [go, build, -o, __script__, script__.go]
  run: [./__script__]
rust:
  file: __script__.rs
  compile: [rustc, --edition, "2021", -O, -o, __script__, __script__.rs]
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
