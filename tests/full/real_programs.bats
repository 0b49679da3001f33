#!/usr/bin/env bats
# Compilers and a browser, unchanged, on runsc and on Docker. tests/e2e/real_programs.bats has the light programs.

load ../e2e/helpers
load ../e2e/images
load ../e2e/real_programs

@test "go test and go run" {
    printf 'module example.org/it\ngo 1.18\n' >go.mod
    printf 'package main\nfunc main() { print("ran\\n") }\n' >main.go
    cat >main_test.go <<'END'
package main

import ("net/http"; "net/http/httptest"; "testing")

func TestServer(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	if reply, err := http.Get(server.URL); err != nil || reply.StatusCode != 404 { t.Fatal(reply, err) }
}
END
    everywhere $'--- PASS: TestServer\nran' <<'END'
go test -v ./... | grep -o '^--- PASS: TestServer'
go run . 2>&1
END
}

@test "CMake with ctest" {
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.19)
project(it C CXX)
find_package(Threads REQUIRED)
include(CheckCSourceRuns)
check_c_source_runs("int main(void) { return 0; }" RUNS)
add_library(answer SHARED answer.c)
add_executable(it it.cpp)
target_link_libraries(it answer Threads::Threads)
enable_testing()
add_test(NAME it COMMAND it ${RUNS})
END
    echo 'int answer(void) { return 42; }' >answer.c
    cat >it.cpp <<'END'
#include <thread>
extern "C" int answer();
int main(int argc, char **) { int got = 0; std::thread([&] { got = answer(); }).join(); return got != 42 || argc != 2; }
END
    everywhere '100% tests passed, 0 tests failed out of 1' <<'END'
cmake -S . -B /tmp/build >/dev/null && cmake --build /tmp/build -j 4 >/dev/null
ctest --test-dir /tmp/build | grep 'tests passed'
END
}

@test "javac, jar and java" {
    cat >It.java <<'END'
public class It {
    public static void main(String[] arguments) throws Exception {
        javax.net.ssl.SSLContext.getDefault();
        java.util.logging.Logger.getGlobal().fine("not shown");
        java.nio.file.Files.createTempFile(null, null);
        System.out.println(java.net.InetAddress.getLocalHost().isLoopbackAddress() + " " + System.getProperty("user.name")
            + " " + java.util.stream.IntStream.range(0, 10).parallel().sum() + " " + new ProcessBuilder("true").start().waitFor());
    }
}
END
    everywhere 'true sandbox 45 0' <<<'javac It.java && jar cfe it.jar It It.class && java -jar it.jar'
}

@test "headless Chromium takes a screenshot of a local file" {
    echo '<body><script>document.body.style.background = "rgb(1, 2, 3)"</script>' >page.html
    # As in any container, Chromium cannot make the namespaces of its own sandbox.
    everywhere '(320, 200) (1, 2, 3)' <<'END'
chromium --headless --no-sandbox --window-size=320,200 --screenshot=out/page.png page.html >log 2>&1 || tail log >&2
python3 -c 'import PIL.Image; it = PIL.Image.open("out/page.png").convert("RGB"); print(it.size, it.getpixel((9, 9)))'
END
}
