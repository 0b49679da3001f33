#!/usr/bin/env bats
# Each built-in language whose tools are heavy, and the hints for what its programs print. See e2e/languages.bats.

load ../e2e/helpers

setup() {
    common_setup
    policy tested 'extends: standard'
}

# script LANGUAGE <SOURCE: runs it under the default limits, but for time, with 20 on stdin.
script() { job < <(jq -Rs --arg language "$1" '{$language, script: ., stdin: "20\n", limits: {timeout: "5m"}}'); }

assert_answer() { assert_equal "$(last 'status, stdout, stderr, compile_ms > 0')" $'succeeded|42\n||'"$1"; }

assert_compile_failed() {
    assert_equal "$(last 'status, reason_code, run_ms')" 'failed|compile_failed|'
    assert_contains "$(last stderr)" nonsense
}

@test "C++" {
    script cpp <<<$'#include <iostream>\nint main() { int n; std::cin >> n; std::cout << n + 22 << "\\n"; }'
    assert_answer 1
}

@test "Go" {
    script go <<<$'package main\nimport "fmt"\nfunc main() { var n int; fmt.Scan(&n); fmt.Println(n + 22) }'
    assert_answer 1
    script go <<<$'package main\nfunc main() { nonsense() }'
    assert_compile_failed
}

@test "Rust" {
    script rust <<'END'
#![allow(unused)]
fn main() { let mut s = String::new(); std::io::stdin().read_line(&mut s); println!("{}", s.trim().parse::<i32>().unwrap() + 22); }
END
    assert_answer 1
    script rust <<<'fn main() { nonsense(); }'
    assert_compile_failed
}

@test "Java, whatever its classes and package are called" {
    local main='public static void main(String[] a) { System.out.println(new java.util.Scanner(System.in).nextInt() + 22); }'
    script java <<<$'package a.b;\n/* The public class Nothing. */\nclass Helper {\n  public class Inner {}\n}\n'"public final class Sum { $main }"
    assert_answer 1
    script java <<<"class Aside {} class Solution { $main }"
    assert_answer 1
    script java <<<'class Main { nonsense x; }'
    assert_compile_failed
}

@test "Ruby" {
    script ruby <<<'puts gets.to_i + 22'
    assert_answer ''
    script ruby <<<'require "absent/gem"'
    assert_contains "$(last reason)" 'the module "absent/gem"'
}

@test "pytest" {
    script pytest <<<$'def test_good(): assert 1\ndef test_bad(): import absent'
    assert_contains "$(last 'status, cause, stdout')" 'failed|module|'
    assert_contains "$(last stdout)" '1 failed, 1 passed'
}
