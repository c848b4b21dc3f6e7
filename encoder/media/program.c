#include "encoder/media/program.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <omp.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STANDARD_STREAMS = 3 };
enum { PIPE_BYTES = 1 << 20 }; // at 64 KB the two sides would take turns 42 times a 720p frame

// The process gets a group of its own, so that Ctrl-C does not look like a broken file.
static void isolate(posix_spawnattr_t *attributes) {
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
}

// Returns an error number. If the host has closed its own standard streams, ours may have their numbers, so each goes
// by way of a higher one.
static int spawn(pid_t *process, const char *const *arguments, const int streams[STANDARD_STREAMS]) {
    int spare = STANDARD_STREAMS, detours[STANDARD_STREAMS];
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int i = 0; i < STANDARD_STREAMS; i++) {
        while (spare == streams[0] || spare == streams[1] || spare == streams[2]) spare++;
        detours[i] = spare++;
        posix_spawn_file_actions_adddup2(&files, streams[i], detours[i]);
    }
    for (int i = 0; i < STANDARD_STREAMS; i++) posix_spawn_file_actions_adddup2(&files, detours[i], i);
#if __GLIBC_PREREQ(2, 34)
    posix_spawn_file_actions_addclosefrom_np(&files, STANDARD_STREAMS);
#endif
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    isolate(&attributes);
    const int error = posix_spawnp(process, arguments[0], &files, &attributes, (char **)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static ssize_t read_before_deadline(void *context, char *bytes, size_t size) {
    program *self = context;
    if (self->limits_each_read && !self->timed_out) self->deadline = omp_get_wtime() + self->seconds;
    for (int ready = 0; self->seconds && ready <= 0;) {
        const double left = self->deadline - omp_get_wtime();
        self->timed_out = left <= 0;
        if (self->timed_out) return -1;
        ready = poll(&(struct pollfd){.fd = self->pipe, .events = POLLIN}, 1, (int)(1000 * left) + 1);
    }
    return TEMP_FAILURE_RETRY(read(self->pipe, bytes, size));
}

bool program_start(program *self, const invocation *call, failure *why) {
    *self = (program){.name = call->arguments[0],
                      .seconds = call->seconds,
                      .limits_each_read = call->limits_each_read,
                      .deadline = omp_get_wtime() + call->seconds};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return fail(why, "cannot run %s: %m", self->name);
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    const int messages = memfd_create(self->name, MFD_CLOEXEC);
    const int error =
        messages < 0 ? errno : spawn(&self->process, call->arguments, (int[]){call->input, ends[1], messages});
    close(ends[1]);
    if (error) {
        close(ends[0]);
        close(messages);
        self->process = 0;
        if (error == ENOENT)
            return fail(why, "this file needs the program %s; install the package %s", self->name, call->package);
        return fail(why, "cannot run %s: %s", self->name, strerror(error));
    }
    // Should this process be killed, no one is left to keep the deadline.
    const rlim_t processor_seconds = (rlim_t)2 * call->seconds;
    if (call->seconds && !call->limits_each_read)
        prlimit(self->process, RLIMIT_CPU, &(struct rlimit){processor_seconds, processor_seconds}, NULL);
    self->pipe = ends[0];
    self->output = fopencookie(self, "r", (cookie_io_functions_t){.read = read_before_deadline});
    self->messages = fdopen(messages, "r");
    if (self->output && self->messages) return true;
    if (!self->messages) close(messages);
    program_close(self);
    return fail_out_of_memory(why);
}

// Returns its status, or 0 if the host has collected that, as one does that ignores SIGCHLD. Its number may then be
// another process's, so it is killed only while it is known to be our child.
static int collect(program *self, bool kill_first) {
    int status = 0;
    if (waitpid(self->process, &status, WNOHANG) == 0) {
        if (kill_first) kill(-self->process, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(self->process, &status, 0));
    }
    self->process = 0;
    return status;
}

program_outcome program_wait(program *self, failure *why) {
    for (char discarded[1 << 14]; fread(discarded, 1, sizeof discarded, self->output);) continue;
    const int status = collect(self, self->timed_out);
    rewind(self->messages);
    if (!self->timed_out && !WIFSIGNALED(status)) return status ? PROGRAM_FAILED : PROGRAM_ENDED;
    if (self->timed_out)
        fail(why, "%s went past the limit of %d seconds%s", self->name, self->seconds,
             self->limits_each_read ? " without output" : "");
    else
        fail(why, "%s was ended by a signal (%s)", self->name, strsignal(WTERMSIG(status)));
    return PROGRAM_KILLED;
}

void program_close(program *self) {
    if (!self->output && !self->process) return;
    if (self->process) collect(self, true);
    if (self->output) fclose(self->output);
    if (self->messages) fclose(self->messages);
    close(self->pipe);
    *self = (program){0};
}

bool read_numbers(double *out, int count, const char *line, const char *key) {
    if (strncmp(line, key, strlen(key)) != 0) return false;
    const locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); // the host may have chosen a decimal comma
    const char *next = line + strlen(key);
    int read = 0;
    for (char *end; read < count; read++) {
        const double value = strtod_l(next, &end, plain);
        if (end == next) break;
        out[read] = value;
        next = end + strspn(end, " /:x");
    }
    freelocale(plain);
    return read == count;
}

const char *ffmpeg_cause(char *line) {
    line[strcspn(line, "\n")] = '\0';
    while (*line == '[' && strstr(line, "] ")) line = strstr(line, "] ") + 2;
    const size_t name = strlen(FFMPEG_INPUT ": ");
    return strncmp(line, FFMPEG_INPUT ": ", name) ? line : line + name;
}
