// Starting other programs from a host process that has its own ideas of signals and descriptors.
#include "encoder/media/file.h"
#include "encoder/media/program.h"
#include "tests/check.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    program_outcome outcome;
    char output[64], messages[64];
    failure why;
} transcript;

// The script has "input" on its standard input.
static transcript run_limited(const char *script, int seconds, bool limits_each_read) {
    transcript seen = {.outcome = PROGRAM_KILLED};
    media_file input = file_of_bytes((const uint8_t *)"input", 5);
    program child = {0};
    const char *arguments[] = {"sh", "-c", script, NULL};
    if (file_share(&input, &seen.why) &&
        program_start(&child, &(invocation){arguments, "dash", input.descriptor, seconds, limits_each_read},
                      &seen.why)) {
        seen.output[fread(seen.output, 1, sizeof seen.output - 1, child.output)] = '\0';
        seen.outcome = program_wait(&child, &seen.why);
        seen.messages[fread(seen.messages, 1, sizeof seen.messages - 1, child.messages)] = '\0';
    }
    program_close(&child);
    file_close(&input);
    return seen;
}

static transcript run(const char *script, int seconds) { return run_limited(script, seconds, false); }

static bool has_its_three_streams(void) {
    const transcript seen = run("cat " PROGRAM_INPUT "; printf said >&2", 0);
    return seen.outcome == PROGRAM_ENDED && !strcmp(seen.output, "input") && !strcmp(seen.messages, "said");
}

TEST(a_program_reads_its_file_and_tells_how_it_ended) {
    CHECK(has_its_three_streams(), "it does not");
    CHECK(run("exit 3", 0).outcome == PROGRAM_FAILED, "a status of 3 passes");
    const transcript seen = run("kill -SEGV $$", 0);
    CHECK(seen.outcome == PROGRAM_KILLED && strstr(seen.why.text, "signal"), "%s", seen.why.text);
}

TEST(a_program_that_hangs_is_ended_with_its_children) {
    const transcript seen = run("printf begun; sleep 1000 & wait", 1);
    CHECK(seen.outcome == PROGRAM_KILLED && strstr(seen.why.text, "limit of 1 second"), "%s", seen.why.text);
    CHECK(waitpid(-1, NULL, WNOHANG) < 0, "a child is left");
}

TEST(a_program_may_go_on_for_as_long_as_it_writes) {
    const transcript seen = run_limited("for i in 1 2 3 4 5 6; do sleep 0.4; printf $i; done; sleep 1000", 2, true);
    CHECK(!strcmp(seen.output, "123456"), "it wrote %s", seen.output);
    CHECK(seen.outcome == PROGRAM_KILLED && strstr(seen.why.text, "2 seconds without output"), "%s", seen.why.text);
}

TEST(the_host_may_ignore_its_children_and_close_its_streams) {
    const pid_t host = fork();
    if (host == 0) {
        signal(SIGCHLD, SIG_IGN);
        for (int descriptor = 0; descriptor < 3; descriptor++) close(descriptor);
        _exit(!has_its_three_streams());
    }
    int status = -1;
    waitpid(host, &status, 0);
    CHECK(status == 0, "status %d", status);
}

TEST(the_hosts_descriptors_stay_its_own) {
    SKIP_UNLESS(__GLIBC_PREREQ(2, 34), "this glibc cannot close them");
    const int descriptor = fcntl(STDERR_FILENO, F_DUPFD, 77);
    const transcript seen = run("test ! -e /proc/$$/fd/77", 0);
    close(descriptor);
    CHECK(descriptor == 77 && seen.outcome == PROGRAM_ENDED, "it has descriptor %d", descriptor);
}
